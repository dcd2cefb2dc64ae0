package sidekiq

import (
	"context"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/internal/redis"
)

// An index holds the sets that say which other keys are worth reading.
type index struct {
	processes []string
	queues    []string // read only when some query has a pattern
	queuesErr error
	paused    map[string]bool
	// superFetchers are the processes, live or dead, that use Sidekiq Pro's super_fetch.
	superFetchers []string

	// timed counts the members of each timed set whose time is at most until.
	timed []int
	until time.Time
}

func (s *source) readIndex(ctx context.Context, queries []scalers.Query) (index, error) {
	now := s.now()
	for _, q := range queries {
		if q.Lookahead >= s.horizon || now.Sub(s.horizonAt) > forgetAfter {
			s.horizon, s.horizonAt = q.Lookahead, now
		}
	}
	idx := index{until: now.Add(s.horizon)}

	pipe := s.link.Pipeline()
	timed := make([]*goredis.IntCmd, len(s.timed))
	for i, set := range s.timed {
		timed[i] = pipe.ZCount(ctx, s.key(set.name), "-inf", score(idx.until))
	}
	processes := &redis.Set{Key: s.key("processes"), Limit: maxProcesses}
	paused := &redis.Set{Key: s.key("paused"), Limit: maxQueues}
	superFetchers := &redis.Set{Key: s.key("super_processes"), Limit: maxProcesses}
	if err := s.link.ReadSets(ctx, pipe, processes, paused, superFetchers); err != nil {
		return index{}, err
	}
	if processes.Err != nil {
		return index{}, s.keyError("processes", processes.Err)
	}
	for i, cmd := range timed {
		n, err := length(cmd)
		if err != nil {
			return index{}, s.keyError(s.timed[i].name, err)
		}
		idx.timed = append(idx.timed, n)
	}
	// If this set cannot be read, paused jobs count: that errs on the safe side.
	idx.paused = map[string]bool{}
	for _, name := range paused.Members {
		idx.paused[name] = true
	}
	idx.processes, idx.superFetchers = processes.Members, superFetchers.Members
	if slices.ContainsFunc(queries, hasPattern) {
		err := s.readQueueNames(ctx, &idx)
		return idx, err
	}
	return idx, nil
}

// readQueueNames has a request of its own, so that a large set fails only the queries that need it.
func (s *source) readQueueNames(ctx context.Context, idx *index) error {
	queues := &redis.Set{Key: s.key("queues"), Limit: maxQueueNames}
	err := s.link.ReadSets(ctx, s.link.Pipeline(), queues)
	if idx.queues = queues.Members; queues.Err != nil {
		idx.queuesErr = s.keyError("queues", queues.Err)
	}
	return err
}
