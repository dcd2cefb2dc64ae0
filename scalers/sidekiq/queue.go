package sidekiq

import (
	"context"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/internal/redis"
)

// inTransit is how long a job that has left a queue may be in the hands of a
// process that has not registered yet.
const inTransit = 3 * time.Second

// A queue is what is remembered of one list of waiting jobs.
type queue struct {
	name, key string
	wantedAt  time.Time
	// llen is sent again at each read: with many queues, new ones would be most of the garbage.
	llen   *goredis.IntCmd
	listed bool // scratch for distinctQueues

	wasRead   bool
	length    int
	err       error
	changedAt time.Time // when length last changed
	leftAt    time.Time // when a job last left the list, or was due and left its set
	unclaimed int       // jobs that left, and that no process has been credited with yet

	taken   int // jobs that have left the list, at least
	paused  bool
	emptyAt time.Time // when it was last seen empty
	backlog *backlog  // nil while it is empty
	// clockError is how far the clock of its latest producer is ahead of ours.
	clockError time.Duration

	// hadJobsAt is when it last had a job waiting or running while it could not be watched.
	hadJobsAt time.Time

	// published are the counts in the last snapshot that had this queue alone.
	published []scalers.Queue
}

func (s *source) queue(name string) *queue {
	q := s.queues[name]
	if q == nil {
		key := s.key("queue:" + name)
		q = &queue{name: name, key: key, llen: goredis.NewIntCmd(context.Background(), "llen", key)}
		s.queues[name] = q
		s.queuesSize += s.sizeOfQueue(name)
	}
	return q
}

// sizeOfQueue is about how many bytes a queue takes, with its name and its key.
func (s *source) sizeOfQueue(name string) int {
	return queueStateSize + 2*len(name) + len(s.config.KeyPrefix)
}

// readCounts reads the length of each selected queue, and then the heartbeats.
func (s *source) readCounts(ctx context.Context, states []queryState, queues []*queue) error {
	lengths := make([]goredis.Cmder, len(queues))
	for i, q := range queues {
		q.llen.SetErr(nil)
		lengths[i] = q.llen
	}
	pipe := s.link.Pipeline()
	if err := pipe.BatchProcess(ctx, lengths...); err != nil {
		return err
	}
	asked := s.now()
	processes := s.beatsToRead(states, asked)
	beats := make([]*goredis.SliceCmd, len(processes))
	for i, p := range processes {
		beats[i] = pipe.HMGet(ctx, s.key(p.identity), heartbeatFields...)
	}
	if err := redis.Send(ctx, pipe); err != nil {
		return err
	}

	for i, p := range processes {
		switch values, found, err := hashFields(beats[i]); {
		case err != nil:
			return s.keyError(p.identity, err)
		case found:
			s.observeBeat(p, parseHeartbeat(values), asked)
		default:
			s.observeMissing(p, asked)
		}
	}
	now := s.now()
	for _, q := range queues {
		q.observe(now)
		if q.unclaimed > 0 {
			q.creditTo(s.roster.directory().listeners(q.name), now)
		}
	}
	return nil
}

func distinctQueues(states []queryState) []*queue {
	queues := make([]*queue, 0, len(states))
	for i := range states {
		for _, q := range states[i].queues {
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

// observe takes in the reply to llen.
func (q *queue) observe(now time.Time) {
	q.wasRead = true
	if now.Sub(q.leftAt) > inTransit {
		q.unclaimed = 0
	}
	var n int
	if n, q.err = length(q.llen); q.err != nil {
		return
	}
	if n < q.length {
		q.unclaimed, q.leftAt = q.length-n, now
		q.taken += q.length - n
	}
	if n != q.length {
		q.length, q.changedAt = n, now
	}
	switch {
	case n == 0:
		q.emptyAt, q.backlog = now, nil
	case q.backlog == nil:
		q.backlog = &backlog{since: now}
	}
}

// creditTo counts the jobs that left the queue as running on listeners with free
// threads, until their next beat. Otherwise demand would seem to fall just as
// new pods take up work, and scale-out would stall.
func (q *queue) creditTo(listeners []*process, now time.Time) {
	for _, p := range listeners {
		alreadyReported := min(q.unclaimed, p.unexpectedJobs)
		q.unclaimed -= alreadyReported
		p.unexpectedJobs -= alreadyReported
	}
	for _, p := range listeners {
		if n := min(q.unclaimed, p.concurrency-p.load()); n > 0 && p.fetching() {
			q.unclaimed -= n
			p.taken = append(p.taken, job{queue: q.name, count: n, started: now, presumed: true})
		}
	}
}
