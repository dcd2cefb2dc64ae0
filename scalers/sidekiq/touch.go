package sidekiq

import (
	"context"
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/internal/redis"
)

// maxUnserved bounds the queues that are watched although no process is known to
// serve them. That is only a precaution, and must leave room for the others.
const maxUnserved = 16

// readTouches learns which queries' queues were touched, even by a job that was
// pushed and taken between two reads.
func (s *source) readTouches(ctx context.Context, states []queryState) error {
	now := s.now()
	var watches []*redis.Watch
	for i := range states {
		if keys := s.keysToWatch(&states[i], now); len(keys) > 0 {
			states[i].watch = s.link.Watch(keys)
			watches = append(watches, states[i].watch)
		}
	}
	if isRegularPoll(states) {
		return s.link.CheckWatches(ctx)
	}
	return s.link.CheckSomeWatches(ctx, watches)
}

// keysToWatch returns the keys of the queues from which a job could vanish unseen.
func (s *source) keysToWatch(state *queryState, now time.Time) []string {
	var served, unserved []string
	for _, q := range state.queues {
		if s.roster.directory().hasListener(q.name, (*process).needsWatch) {
			served = append(served, q.key)
		}
	}
	if len(served) > 0 || len(s.roster.hosts) == 0 {
		return served
	}

	// A pod may take from a queue without having announced it. A query is fresh
	// when its workload has pods that are about to go, and when it is first asked.
	for _, q := range state.queues {
		if state.query.Fresh && q.wasRead {
			s.keepWatching(q, now)
		}
		if _, ok := s.unserved[q]; ok {
			unserved = append(unserved, q.key)
		}
	}
	return unserved
}

// keepWatching has a queue watched for another minute although no process is known to serve it.
func (s *source) keepWatching(q *queue, now time.Time) {
	if _, ok := s.unserved[q]; ok || len(s.unserved) < maxUnserved {
		s.unserved[q] = now
	}
}

// lastTouch returns the latest time at which a listener can have taken a job.
// counts are those of the query's queues.
func (s *source) lastTouch(state *queryState, counts []scalers.Queue, now time.Time) time.Time {
	if state.watch == nil {
		// Any listener has appeared since the watches were chosen.
		return now
	}
	// Without WATCH, all that is left is to wait until there has been no job for two beats.
	unwatched := state.watch.Err() != nil
	last := latest(state.watch.QuietSince, s.connectedAt)
	for i, q := range state.queues {
		if unwatched && hasJobs(counts[i]) {
			q.hadJobsAt = now
		}
		if unwatched {
			last = latest(last, q.hadJobsAt)
		}
		if q.changedAt.After(last) && s.roster.directory().hasListener(q.name, (*process).fetching) {
			last = q.changedAt
		}
	}
	return last
}

// jobVanished reports whether a job came and went lately without being seen in a queue.
func (state *queryState) jobVanished(now time.Time) bool {
	if state.watch == nil || now.Sub(state.watch.ChangedAt) > twoBeats {
		return false
	}
	// A touch is found just before or just after the change in length that it made.
	seenAfter := state.watch.ChangedAt.Add(-inTransit)
	return !slices.ContainsFunc(state.queues, func(q *queue) bool { return q.length > 0 || q.changedAt.After(seenAfter) })
}

func (state *queryState) failedDefences() []scalers.FailedDefence {
	if state.watch == nil || state.watch.Err() == nil {
		return nil
	}
	return []scalers.FailedDefence{{
		Name:  "queue-watch",
		Cause: "WATCH failed, so a job that an idle worker takes is missed until its next heartbeat: " + state.watch.Err().Error(),
	}}
}
