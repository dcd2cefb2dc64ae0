package sidekiq

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	// heartbeatTTL is how long Redis keeps a process's hash after its last beat.
	heartbeatTTL = time.Minute
	// frozenAfter is longer than that, so only a hash that has lost its expiry gets this old.
	frozenAfter = 90 * time.Second
	// beatLag allows for the time between a process listing its jobs and writing the beat.
	beatLag = time.Second
)

// A process is one member of the `processes` set.
type process struct {
	identity string
	profile
	described bool      // profile has been read; it never changes
	lookAt    time.Time // when to try again if it has not
	absentAt  time.Time // when the set was last read without it, or zero

	heartbeat
	alive  bool
	readAt time.Time // when the heartbeat was last asked for
	beatAt time.Time // when it was last seen to change
	// The last beat was written after lastAfter, and the one before it after
	// prevAfter. So the last one shows every job taken by prevAfter.
	prevAfter, lastAfter time.Time
	// reportedAt is the earliest that the last beat can have listed the jobs.
	reportedAt time.Time

	silentAt time.Time // when it was found to have stopped reporting, or zero
	pruned   bool      // it went silent, and is no longer in the set
	// mayHaveTaken means that its queues were touched too late for its last beat to show it.
	mayHaveTaken bool

	work work
	// taken are jobs that left a queue since the last beat while it had threads free.
	taken []job
	// surprise is how many more jobs the last beat showed than were expected.
	surprise int
}

// A profile is the fixed part of a process's hash.
type profile struct {
	host        string
	queues      []string // sorted; nil if it does not say
	concurrency int
}

// A heartbeat is the changing part.
type heartbeat struct {
	beat  string // by the worker's clock, so compared but never believed
	busy  int
	quiet bool
}

func (p *process) observe(h heartbeat, alive bool, asked time.Time) {
	p.surprise = 0
	if alive && h != p.heartbeat {
		p.surprise = max(0, h.busy-p.load())
		if h.beat != p.beat {
			p.prevAfter, p.lastAfter = p.lastAfter, p.readAt
			p.reportedAt = latest(p.readAt, p.absentAt, asked.Add(-heartbeatTTL)).Add(-beatLag)
			p.mayHaveTaken = false
		}
		p.heartbeat, p.beatAt = h, asked
		p.work.reset()
		p.taken = nil
	}
	p.alive = alive && asked.Sub(p.beatAt) < frozenAfter
	p.readAt = asked
	switch {
	case p.alive:
		p.silentAt = time.Time{}
	case p.silentAt.IsZero():
		p.silentAt = asked
	}
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

func (p *process) reportedSince(t time.Time) bool { return !p.prevAfter.Before(t) }

// beating reports whether the hash is too fresh to expire. Sidekiq never
// deletes it, not even at a clean exit, so if it is gone Redis has lost it.
func (p *process) beating(now time.Time) bool { return p.alive && now.Sub(p.beatAt) < twoBeats }

func (p *process) fetching() bool { return p.alive && !p.quiet }

// load is how many threads are known or thought to be in use.
func (p *process) load() int {
	n := p.busy
	for _, j := range p.taken {
		n += j.count
	}
	return n
}

// parseProfile reads `info` and `concurrency`. Whatever is missing or
// malformed stays unknown, which the callers take as "could be anything".
func parseProfile(identity, info, concurrency string) profile {
	var doc struct {
		Hostname    string   `json:"hostname"`
		Concurrency int      `json:"concurrency"`
		Queues      []string `json:"queues"`
		Capsules    map[string]struct {
			Concurrency int                        `json:"concurrency"`
			Weights     map[string]json.RawMessage `json:"weights"`
		} `json:"capsules"`
	}
	_ = json.Unmarshal([]byte(info), &doc)

	queues, threads := doc.Queues, 0
	for _, capsule := range doc.Capsules {
		queues = slices.AppendSeq(queues, maps.Keys(capsule.Weights))
		threads += capsule.Concurrency
	}
	slices.Sort(queues)
	p := profile{
		host:        cmp.Or(doc.Hostname, hostOf(identity)),
		concurrency: max(0, cmp.Or(count(concurrency), doc.Concurrency, threads)),
	}
	if len(queues) > 0 {
		p.queues = slices.Compact(queues)
	}
	return p
}

// hostOf takes the host from an identity, which is host:pid:nonce.
func hostOf(identity string) string {
	host, _, _ := strings.Cut(identity, ":")
	return host
}
