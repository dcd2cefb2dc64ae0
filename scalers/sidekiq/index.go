package sidekiq

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	transport "github.com/busyhold/busyhold/internal/transport/redis"
	"github.com/busyhold/busyhold/scalers"
)

// An index holds the sets that say which other keys are worth reading.
type index struct {
	processes []string
	queues    []string // read only when some query has a pattern
	paused    map[string]struct{}

	// timed counts the members of each timed set whose time is at most until.
	timed []int
	until time.Time
}

func (s *source) readIndex(ctx context.Context, queries []scalers.Query) (index, error) {
	for _, q := range queries {
		if now := s.now(); q.Lookahead >= s.horizon || now.Sub(s.horizonAt) > forgetAfter {
			s.horizon, s.horizonAt = q.Lookahead, now
		}
	}
	idx := index{until: s.now().Add(s.horizon)}

	pipe := s.link.conn.Pipeline()
	processes := pipe.SMembers(ctx, s.key("processes"))
	queues := redis.NewStringSliceResult(nil, nil)
	if slices.ContainsFunc(queries, hasPattern) {
		queues = pipe.SMembers(ctx, s.key("queues"))
	}
	paused := pipe.SMembersMap(ctx, s.key("paused"))
	timed := make([]*redis.IntCmd, len(s.timed))
	for i, set := range s.timed {
		timed[i] = pipe.ZCount(ctx, s.key(set.name), "-inf", score(idx.until))
	}
	if err := transport.Send(ctx, pipe); err != nil {
		return index{}, err
	}

	var err error
	if idx.processes, err = processes.Result(); err != nil {
		return index{}, s.keyError("processes", err)
	}
	if idx.queues, err = queues.Result(); err != nil {
		return index{}, s.keyError("queues", err)
	}
	for i, count := range timed {
		if err := count.Err(); err != nil {
			return index{}, s.keyError(s.timed[i].name, err)
		}
		idx.timed = append(idx.timed, int(count.Val()))
	}
	// If this set cannot be read, paused jobs count: that errs on the safe side.
	idx.paused = paused.Val()
	return idx, nil
}

func (s *source) keyError(name string, err error) error {
	return fmt.Errorf("key %q: %w", s.key(name), err)
}
