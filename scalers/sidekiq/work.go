package sidekiq

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	transport "github.com/busyhold/busyhold/internal/transport/redis"
)

const (
	// heavyWork is the size of a work hash above which it is read only when
	// `busy` is not enough. The hash holds every running job's arguments.
	heavyWork = 64 << 10
	// workBatch bounds how many hashes are in memory at once.
	workBatch = 8
	// maxAge is past any real job's, so an age beyond it is a malformed entry.
	maxAge = 365 * 24 * time.Hour
)

// work is a process's hash of running jobs, as of its last beat.
type work struct {
	jobs  []job
	reads int // since that beat
	heavy bool
}

type job struct {
	queue   string
	count   int
	started time.Time // zero if unknown
}

func (w *work) reset() { w.jobs, w.reads = nil, 0 }

// wantsWork reports whether the work hash is worth reading now. Some versions
// rewrite it outside a transaction, so a short one gets a second try.
func (p *process) wantsWork(needed bool) bool {
	unread := p.work.reads == 0 || (p.work.reads == 1 && len(p.work.jobs) < p.busy)
	return p.alive && unread && (needed || !p.work.heavy || p.busy == 0)
}

func (s *source) readWork(ctx context.Context, views []view) error {
	var wanted []*process
	seen := map[*process]bool{}
	for i := range views {
		v := &views[i]
		for _, p := range slices.Concat(v.listeners, v.neighbours) {
			_, onlyOurs := v.served(p)
			if !seen[p] && p.wantsWork(v.query.Ages || !onlyOurs) {
				seen[p] = true
				wanted = append(wanted, p)
			}
		}
	}
	for batch := range slices.Chunk(wanted, workBatch) {
		if err := s.readWorkOf(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

func (s *source) readWorkOf(ctx context.Context, batch []*process) error {
	pipe := s.link.conn.Pipeline()
	replies := make([]func() []string, len(batch))
	for i, p := range batch {
		replies[i] = s.askWork(ctx, pipe, p)
	}
	if err := transport.Send(ctx, pipe); err != nil {
		return err
	}
	for i, p := range batch {
		p.setWork(replies[i]())
	}
	return nil
}

// askWork adds the read of a work hash to a pipeline. One that is refused has
// no entries, which leaves the jobs counted by `busy` alone.
func (s *source) askWork(ctx context.Context, pipe redis.Pipeliner, p *process) (entries func() []string) {
	// The hash was called :workers up to Sidekiq 6.4.1.
	work, workers := pipe.HVals(ctx, s.key(p.identity+":work")), pipe.HVals(ctx, s.key(p.identity+":workers"))
	return func() []string { return slices.Concat(work.Val(), workers.Val()) }
}

func (p *process) setWork(entries []string) {
	p.work = work{reads: p.work.reads + 1}
	beat, beatErr := strconv.ParseFloat(p.beat, 64)
	size := 0
	for _, entry := range entries {
		size += len(entry)
		var doc struct {
			Queue string      `json:"queue"`
			RunAt json.Number `json:"run_at"`
		}
		// A malformed entry is still a thread at work, on an unknown queue.
		_ = json.Unmarshal([]byte(entry), &doc)
		j := job{queue: doc.Queue, count: 1}
		// Both times are by the worker's clock, so its error cancels out.
		if runAt, err := doc.RunAt.Float64(); err == nil && beatErr == nil && beat-runAt < maxAge.Seconds() {
			j.started = p.beatAt.Add(-time.Duration(max(0, beat-runAt) * float64(time.Second)))
		}
		p.work.jobs = append(p.work.jobs, j)
	}
	p.work.heavy = size > heavyWork
}

// jobs returns everything that the process is known or thought to be running.
func (p *process) jobs() []job {
	jobs := append(slices.Clip(p.work.jobs), p.taken...) // copies only if there is something to add
	if unlisted := p.busy - len(p.work.jobs); unlisted > 0 {
		jobs = append(jobs, job{count: unlisted})
	}
	return jobs
}
