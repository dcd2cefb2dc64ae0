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
	paused    map[string]struct{}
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
	processes := pipe.SMembers(ctx, s.key("processes"))
	queues := goredis.NewStringSliceResult(nil, nil)
	if slices.ContainsFunc(queries, hasPattern) {
		queues = pipe.SMembers(ctx, s.key("queues"))
	}
	paused := pipe.SMembersMap(ctx, s.key("paused"))
	superFetchers := pipe.SMembers(ctx, s.key("super_processes"))
	timed := make([]*goredis.IntCmd, len(s.timed))
	for i, set := range s.timed {
		timed[i] = pipe.ZCount(ctx, s.key(set.name), "-inf", score(idx.until))
	}
	if err := redis.Send(ctx, pipe); err != nil {
		return index{}, err
	}

	var err error
	if idx.processes, err = processes.Result(); err != nil {
		return index{}, s.keyError("processes", err)
	}
	if len(idx.processes) > maxProcesses {
		return index{}, s.keyError("processes", errTooManyProcesses)
	}
	if idx.queues, err = queues.Result(); err != nil {
		return index{}, s.keyError("queues", err)
	}
	for i, cmd := range timed {
		n, err := length(cmd)
		if err != nil {
			return index{}, s.keyError(s.timed[i].name, err)
		}
		idx.timed = append(idx.timed, n)
	}
	// If this set cannot be read, paused jobs count: that errs on the safe side.
	idx.paused = paused.Val()
	idx.superFetchers = superFetchers.Val()
	return idx, nil
}
