package sidekiq

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers/internal/redis"
)

// A work hash holds the arguments of every running job. These bound what that costs.
const (
	// heavyWork is the size above which a hash is read only when `busy` is not
	// enough, and no faster than heavyWorkRate bytes a second for all together.
	heavyWork     = 64 << 10
	heavyWorkRate = 2 << 20
	// recheckHeavyAfter is when a heavy hash is read all the same, to find queues that were never announced.
	recheckHeavyAfter = 5 * time.Minute
	// abandonedPause is the least wait after a hash that was too large to read to its end.
	abandonedPause = 30 * time.Second
)

// maxAge is past any real job's, so an age beyond it is a malformed entry.
const maxAge = 365 * 24 * time.Hour

// work is what is known from a process's hash of running jobs.
type work struct {
	jobs  []job // as of the last beat, or nil if not read since
	size  int   // of jobs, in bytes
	reads int   // since the last beat

	// These are from the last read, and outlast a beat.
	readAt        time.Time
	heavy         bool
	reportedAt    time.Time // of the beat that wrote the hash
	earliestStart time.Time // of any job that ran then or has begun since; zero if unknown

	agesWanted bool
	neededAt   time.Time // when a query last needed more than `busy`
}

// outdateWork drops what a new beat has replaced.
func (p *process) outdateWork() {
	p.work.jobs, p.work.size, p.work.reads = nil, 0, 0
	if p.busy == 0 {
		p.work.reportedAt, p.work.earliestStart = p.reportedAt, p.reportedAt
	}
}

// workUnread reports whether the hash may say more than is known. Some versions
// rewrite it outside a transaction, so a short one gets a second try.
func (p *process) workUnread() bool {
	wasShort := p.work.reads == 1 && len(p.work.jobs) < p.busy
	return p.alive && (p.work.reads == 0 || wasShort)
}

// workMayBeHeavy is true until a busy process's hash has been seen to be light.
func (p *process) workMayBeHeavy() bool {
	return p.work.heavy || (p.busy > 0 && p.work.readAt.IsZero())
}

func (s *source) workKeys(p *process) []string {
	// The hash was called :workers up to Sidekiq 6.4.1.
	return []string{s.key(p.identity + ":work"), s.key(p.identity + ":workers")}
}

// readWork reads the work hashes that have changed, as far as time and bandwidth
// allow. The jobs of the other processes are counted from `busy`.
func (s *source) readWork(ctx context.Context, states []queryState) error {
	start := s.now()
	light, heavy := s.workToRead(states, start)
	if len(light)+len(heavy) == 0 {
		return nil
	}
	atOnce, err := s.link.JobsAtOnce(ctx)
	if err != nil {
		return err
	}
	room := maxRosterSize - s.roster.size()
	for _, batch := range slices.Concat(batchesOf(light, atOnce), slices.Collect(slices.Chunk(heavy, 1))) {
		mustWait := batch[0].workMayBeHeavy() && s.now().Before(s.heavyWorkAt)
		if mustWait || s.now().Sub(start) >= largeReadsFor {
			return nil
		}
		if err := s.readWorkOf(ctx, batch, atOnce, &room); err != nil {
			return err
		}
	}
	return nil
}

// workToRead returns the processes whose hashes are worth reading, the most useful first.
func (s *source) workToRead(states []queryState, now time.Time) (light, heavy []*process) {
	directory := s.roster.directory()
	for _, p := range directory.all {
		switch {
		case !p.workUnread():
		case !p.workMayBeHeavy():
			light = append(light, p)
		case p.busy > 0:
			heavy = append(heavy, p)
		}
	}
	if len(heavy) > 0 {
		for i := range states {
			state := &states[i]
			for _, m := range directory.members(state.queues) {
				m.work.agesWanted = m.work.agesWanted || state.query.Ages
				if state.query.Ages || !m.servesOnlyQuery() {
					m.work.neededAt = now
				}
			}
		}
	}
	heavy = slices.DeleteFunc(heavy, func(p *process) bool {
		return p.work.neededAt.Before(now) && now.Sub(p.work.readAt) < recheckHeavyAfter
	})

	longestUnread := func(a, b *process) int { return a.work.readAt.Compare(b.work.readAt) }
	slices.SortStableFunc(light, longestUnread)
	slices.SortStableFunc(heavy, longestUnread)
	return light, heavy
}

// readWorkOf reads a batch of hashes. room is the memory left for their jobs.
func (s *source) readWorkOf(ctx context.Context, batch []*process, atOnce int, room *int) error {
	entries, received, err := s.fetchWork(ctx, batch, atOnce)
	abandoned := errors.Is(err, redis.ErrAbandoned)
	if err != nil && !abandoned {
		return err
	}

	now := s.now()
	for i, p := range batch {
		p.work.readAt = now
		if abandoned {
			p.work.heavy = true
			continue
		}
		s.setWork(p, entries[i], room)
	}
	if slices.ContainsFunc(batch, func(p *process) bool { return p.work.heavy }) {
		// Up to a second of unused bandwidth is carried over.
		s.heavyWorkAt = latest(s.heavyWorkAt, now.Add(-time.Second)).Add(time.Duration(received) * time.Second / heavyWorkRate)
	}
	if abandoned {
		s.heavyWorkAt = latest(s.heavyWorkAt, now.Add(abandonedPause))
	}
	return nil
}

func (s *source) setWork(p *process, entries []string, room *int) {
	*room += p.work.size
	p.work.jobs, p.work.size = nil, 0
	p.work.reads++
	p.work.reportedAt, p.work.earliestStart = p.reportedAt, p.reportedAt

	received := 0
	for _, entry := range entries {
		j, length := p.parseJob(entry)
		received += length
		// Past the limit, the rest are counted by `busy`.
		size := jobSize + len(j.queue) + len(j.class)
		if *room < 2*size {
			break
		}
		*room -= size
		p.work.jobs, p.work.size = append(p.work.jobs, j), p.work.size+size
		if j.started.Before(p.work.earliestStart) {
			p.work.earliestStart = j.started
		}
		if p.learnQueue(j.queue) {
			*room -= size
			s.roster.cachedDirectory = nil
		}
	}
	if len(p.work.jobs) < p.busy {
		p.work.earliestStart = time.Time{}
	}
	p.work.heavy = received > heavyWork
}

// parseJob reads an entry of the work hash, and returns how long it was in Redis too.
func (p *process) parseJob(entry string) (j job, length int) {
	var doc struct {
		Queue   string      `json:"queue"`
		RunAt   json.Number `json:"run_at"`
		Payload string      `json:"payload"`
		Length  uint32      `json:"summarized_length"`
	}
	// A malformed entry is still a thread at work, on an unknown queue.
	_ = json.Unmarshal([]byte(entry), &doc)
	j = job{queue: doc.Queue, class: classOf(doc.Payload), count: 1}

	// Both times are by the worker's clock, so its error cancels out.
	runAt, err := doc.RunAt.Float64()
	if age := max(0, p.beat-runAt); err == nil && p.beat != 0 && age < maxAge.Seconds() {
		j.started = p.beatAt.Add(-time.Duration(age * float64(time.Second)))
	}
	return j, cmp.Or(int(doc.Length), len(entry))
}

// classOf takes nothing from a job but its class, or the one that Active Job has wrapped.
func classOf(payload string) string {
	const longest = 128
	var doc struct {
		Class   string `json:"class"`
		Wrapped string `json:"wrapped"`
	}
	// The class is only for the record, so a job whose payload is missing or odd has none.
	_ = json.Unmarshal([]byte(payload), &doc)
	if class := cmp.Or(doc.Wrapped, doc.Class); len(class) <= longest {
		return class
	}
	return ""
}
