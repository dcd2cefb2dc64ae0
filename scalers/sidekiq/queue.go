package sidekiq

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	transport "github.com/busyhold/busyhold/internal/transport/redis"
)

// inTransit is how long a job that has left a queue may be in the hands of a
// process that has not registered yet.
const inTransit = 3 * time.Second

// otherBeatsEvery spaces out the reads of processes that no query is about.
const otherBeatsEvery = time.Second

// A queue is what is remembered of one list.
type queue struct {
	name      string
	wantedAt  time.Time
	listeners []*process
	// llen is sent again at each read: with many queues, new ones would be most of the garbage.
	llen   *redis.IntCmd
	listed bool // scratch for distinctQueues

	length    int
	err       error
	changedAt time.Time // when length last changed
	leftAt    time.Time // when a job last left the list, or was due and left its set
	unclaimed int       // jobs that left, and that no process has been given yet
}

func (s *source) queue(name string) *queue {
	if s.queues[name] == nil {
		s.queues[name] = &queue{name: name, llen: redis.NewIntCmd(context.Background(), "llen", s.key("queue:"+name))}
	}
	return s.queues[name]
}

func (q *queue) compare(name string) int { return strings.Compare(q.name, name) }

// readCounts reads the length of each queue in view, and then the heartbeat of
// each process.
func (s *source) readCounts(ctx context.Context, views []view) error {
	queues := distinctQueues(views)
	lengths := make([]redis.Cmder, len(queues))
	for i, q := range queues {
		q.llen.SetErr(nil)
		lengths[i] = q.llen
	}
	pipe := s.link.conn.Pipeline()
	if err := pipe.BatchProcess(ctx, lengths...); err != nil {
		return err
	}
	beats := map[*process]*redis.SliceCmd{}
	ask := func(p *process) {
		if beats[p] == nil && !p.pruned {
			beats[p] = pipe.HMGet(ctx, s.key(p.identity), "beat", "busy", "quiet")
		}
	}
	for _, v := range views {
		for _, p := range slices.Concat(v.listeners, v.neighbours) {
			ask(p)
		}
	}
	asked := s.now()
	for _, p := range s.roster {
		if p.described && asked.Sub(p.readAt) >= otherBeatsEvery {
			ask(p)
		}
	}
	if err := transport.Send(ctx, pipe); err != nil {
		return err
	}

	for p, cmd := range beats {
		values, alive, err := fields(cmd)
		if err != nil {
			return s.keyError(p.identity, err)
		}
		var h heartbeat
		if alive {
			// Sidekiq's Redis clients have written the flag in both ways.
			h = heartbeat{beat: values[0], busy: count(values[1]), quiet: values[2] == "true" || values[2] == "1"}
		} else if p.beating(asked) {
			s.link.doubtedAt = asked
		}
		p.observe(h, alive, asked)
	}
	now := s.now()
	for _, q := range queues {
		if q.err = q.llen.Err(); q.err == nil {
			q.observe(int(q.llen.Val()), now)
		}
	}
	return nil
}

func distinctQueues(views []view) []*queue {
	queues := make([]*queue, 0, len(views))
	for i := range views {
		for _, q := range views[i].queues {
			if !q.listed {
				q.listed = true
				queues = append(queues, q)
			}
		}
	}
	for _, q := range queues {
		q.listed = false
	}
	return queues
}

func (q *queue) observe(length int, now time.Time) {
	if now.Sub(q.leftAt) > inTransit {
		q.unclaimed = 0
	}
	if length != q.length {
		q.changedAt = now
	}
	if length < q.length {
		q.unclaimed, q.leftAt = q.length-length, now
	}
	q.length = length
	q.handOut(now)
}

// handOut credits the jobs that left the queue to listeners with free threads,
// until their next beat. Otherwise demand would seem to fall just as new pods
// take up work, and scale-out would stall.
func (q *queue) handOut(now time.Time) {
	for _, p := range q.listeners {
		reported := min(q.unclaimed, p.surprise)
		q.unclaimed -= reported
		p.surprise -= reported
	}
	for _, p := range q.listeners {
		if n := min(q.unclaimed, p.concurrency-p.load()); n > 0 && p.fetching() {
			q.unclaimed -= n
			p.taken = append(p.taken, job{queue: q.name, count: n, started: now})
		}
	}
}
