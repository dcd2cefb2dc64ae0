package sidekiq

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/busyhold/busyhold/internal/transport/redis"
	"github.com/busyhold/busyhold/scalers"
)

// A queryState is what one read has found out for one query.
type queryState struct {
	query  scalers.Query
	err    error
	queues []*queue     // sorted by name
	watch  *redis.Watch // nil if nothing is thought to take from the queues
}

// isRegularPoll is false for a read that was made only to refresh a few queries.
func isRegularPoll(states []queryState) bool {
	return slices.ContainsFunc(states, func(state queryState) bool { return !state.query.Fresh })
}

// selectQueues returns a state for each query, which is good until the next read.
func (s *source) selectQueues(queries []scalers.Query, idx index, budget *budget) []queryState {
	now := s.now()
	s.forget(now)
	if slices.ContainsFunc(queries, hasPattern) {
		s.matcher.learn(s.knownQueues(idx))
	}

	s.states = slices.Grow(s.states[:0], len(queries))[:len(queries)]
	var names []string
	for i, query := range queries {
		names = append(names[:0], query.Queues...)
		if hasPattern(query) {
			names = append(names, s.matcher.match(query, now)...)
		}
		slices.Sort(names)
		names = slices.Compact(names)

		state := &s.states[i]
		*state = queryState{query: query, queues: state.queues[:0]}
		if state.err = s.admit(names, budget); state.err != nil {
			state.queues = nil
			continue
		}
		for _, name := range names {
			q := s.queue(name)
			q.wantedAt = now
			state.queues = append(state.queues, q)
		}
	}
	return s.states
}

// admit checks a query's queues against the limits.
func (s *source) admit(names []string, budget *budget) error {
	if len(names) > maxQueues {
		return fmt.Errorf("more than %d queues %w; narrow the pattern", maxQueues, scalers.ErrUnsuitable)
	}
	inAll := len(s.queues)
	for _, name := range names {
		if s.queues[name] == nil {
			inAll++
		}
	}
	if inAll > maxQueuesInAll {
		return errTooManyQueues
	}
	return budget.spend(len(names) * queueSize)
}

// forget drops what no query has wanted for a while. It looks only now and
// then, so that a read of one queue does not pay for all the others.
func (s *source) forget(now time.Time) {
	if now.Sub(s.sweptAt) < time.Second {
		return
	}
	s.sweptAt = now
	maps.DeleteFunc(s.queues, func(_ string, q *queue) bool { return now.Sub(q.wantedAt) > forgetAfter })
	maps.DeleteFunc(s.matcher.results, func(_ patterns, m *matches) bool { return now.Sub(m.wantedAt) > forgetAfter })
}

func hasPattern(q scalers.Query) bool { return q.Pattern != nil }

// knownQueues lists every queue that a pattern might match. The `queues` set
// lacks those that have only scheduled jobs, or whose jobs are all running
// since it was cleared.
func (s *source) knownQueues(idx index) []string {
	names := slices.AppendSeq(idx.queues, maps.Keys(s.roster.directory().byQueue))
	for _, set := range s.timed {
		names = slices.AppendSeq(names, maps.Keys(set.times))
	}
	return names
}

// find returns the position of a queue among those of the query.
func (state *queryState) find(name string) (int, bool) {
	return slices.BinarySearchFunc(state.queues, name, func(q *queue, name string) int { return strings.Compare(q.name, name) })
}
