package sidekiq

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/internal/redis"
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

	// These slices are reused, since with many queries they would be much of the garbage.
	s.states, s.selected = s.states[:0], s.selected[:0]
	for _, query := range queries {
		names, err := s.selectNames(query, budget, now)
		if hasPattern(query) && idx.queuesErr != nil {
			names, err = nil, idx.queuesErr
		}
		first := len(s.selected)
		for _, name := range names {
			q := s.queue(name)
			q.wantedAt = now
			s.selected = append(s.selected, q)
		}
		s.states = append(s.states, queryState{query: query, err: err, queues: s.selected[first:]})
	}
	return s.states
}

// selectNames returns the sorted names of a query's queues, which are good until the next call.
func (s *source) selectNames(query scalers.Query, budget *budget, now time.Time) ([]string, error) {
	s.names = append(s.names[:0], query.Queues...)
	s.names = s.speller.appendUnweighted(s.names, query)
	if hasPattern(query) {
		matched, err := s.matcher.match(query, now)
		if err != nil {
			return nil, err
		}
		s.names = append(s.names, matched...)
	}
	slices.Sort(s.names)
	s.names = slices.Compact(s.names)

	if err := s.checkLimits(s.names, budget); err != nil {
		s.matcher.refuse(query, err, now)
		return nil, err
	}
	return s.names, nil
}

func (s *source) checkLimits(names []string, budget *budget) error {
	if len(names) > maxQueues {
		return fmt.Errorf("more than %d queues %w; narrow the pattern", maxQueues, scalers.ErrUnsuitable)
	}
	size := s.queuesSize
	for _, name := range names {
		if s.queues[name] == nil {
			size += s.sizeOfQueue(name)
		}
	}
	if size > maxQueuesSize {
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
	for name, q := range s.queues {
		if now.Sub(q.wantedAt) > forgetAfter {
			delete(s.queues, name)
			s.queuesSize -= s.sizeOfQueue(name)
		}
	}
	maps.DeleteFunc(s.unserved, func(_ *queue, at time.Time) bool { return now.Sub(at) > forgetAfter })
	maps.DeleteFunc(s.matcher.results, func(_ patterns, m *matches) bool { return now.Sub(m.wantedAt) > forgetAfter })
}

func hasPattern(q scalers.Query) bool { return q.Pattern != nil }

// knownQueues lists every queue that a pattern might match. The `queues` set
// lacks those that have only scheduled jobs, or whose jobs are all running
// since it was cleared.
func (s *source) knownQueues(idx index) []string {
	names := slices.AppendSeq(idx.queues, maps.Keys(s.roster.directory().byQueue))
	for _, set := range s.timed {
		names = slices.AppendSeq(names, maps.Keys(set.last.byQueue))
		if set.current != nil {
			names = slices.AppendSeq(names, maps.Keys(set.current.byQueue))
		}
	}
	return slices.AppendSeq(names, maps.Keys(s.orphans.byQueue))
}

// find returns the position of a queue among those of the query.
func (state *queryState) find(name string) (int, bool) {
	return slices.BinarySearchFunc(state.queues, name, func(q *queue, name string) int { return strings.Compare(q.name, name) })
}
