package sidekiq

import (
	"context"
	"slices"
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
	use       use

	length int
	err    error
	paused bool
	readAt time.Time

	// A job last left the list, or was due and left its set, by leftAt.
	leftAt time.Time
	// unclaimed jobs left after unclaimedSince, and no process has been credited with them yet.
	unclaimed      int
	unclaimedSince time.Time
	taken          int // jobs that have left the list, at least

	emptyAt time.Time // when it was last seen empty
	backlog *backlog  // nil while it is empty
	// clockError is how far the clock of its latest producer is ahead of ours.
	clockError time.Duration

	// hadJobsAt is when it last had a job waiting or running while it could not be watched.
	hadJobsAt time.Time
}

// observe takes in the reply to LLEN.
func (q *queue) observe(llen *goredis.IntCmd, now time.Time) {
	if now.Sub(q.leftAt) > inTransit {
		q.unclaimed = 0
	}
	var n int
	if n, q.err = length(llen); q.err != nil {
		return
	}
	if left := q.length - n; left > 0 {
		q.unclaimed, q.unclaimedSince, q.leftAt = left, q.readAt, now
		q.taken += left
	}
	q.length, q.readAt = n, now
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
		if n := min(q.unclaimed, p.concurrency-p.load()); n > 0 && p.fetching(now) {
			q.unclaimed -= n
			job := scalers.Job{Count: n, Queue: q.name, Presumed: true, StartedAfter: q.unclaimedSince, StartedBefore: now}
			p.presumed, p.published = append(p.presumed, job), nil
		}
	}
}

// readPauses finds the queues that are paused, among those with jobs.
func (s *source) readPauses(ctx context.Context, queues []*queue, idx index) error {
	pipe, pauses := s.link.Pipeline(), map[*queue]*goredis.IntCmd{}
	for _, q := range queues {
		hasTimedJobs := slices.ContainsFunc(s.timed, func(set *timedSet) bool { return set.dueBy(q.name, idx.until) > 0 })
		if q.length > 0 || hasTimedJobs {
			// sidekiq-limit_fetch pauses with a string. LLEN fails on one, which needs no right to GET.
			pauses[q] = pipe.LLen(ctx, s.key("limit_fetch:pause:"+q.name))
		}
	}
	if err := redis.Send(ctx, pipe); err != nil {
		return err
	}
	for _, q := range queues {
		q.paused = idx.paused[q.name] || (pauses[q] != nil && redis.WrongType(pauses[q].Err()))
	}
	return nil
}
