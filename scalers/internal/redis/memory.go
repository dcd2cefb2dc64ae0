package redis

import (
	"context"
	"strings"
	"time"
)

// Redis builds a reply in its own memory, where it counts towards maxmemory, and
// cannot tell beforehand how large the jobs in it are. So their number is bounded.
const (
	// MaxJobsAtOnce is the most jobs that one request asks for. Sidekiq's own API reads as many.
	MaxJobsAtOnce = 50
	// roomForAJob is the free memory that Redis must have for each of them.
	roomForAJob = 16 << 20

	checkMemoryEvery = 5 * time.Second
)

// memory is what the server last said of its memory.
type memory struct {
	checkedAt time.Time
	// These are in bytes. The limit is 0 if there is none, or without the right to INFO.
	used, limit    float64
	evictsAnything bool
}

// JobsAtOnce returns how many jobs one request may ask for, which is at least one.
func (l *Link) JobsAtOnce(ctx context.Context) (int, error) {
	m, err := l.checkMemory(ctx)
	if m.limit > 0 {
		return int(max(1, min(MaxJobsAtOnce, (m.limit-m.used)/roomForAJob))), err
	}
	return MaxJobsAtOnce, err
}

// Full reports whether the server has reached maxmemory and cannot make room,
// so that it refuses writes. Without the right to INFO it returns false.
func (l *Link) Full(ctx context.Context) (bool, error) {
	m, err := l.checkMemory(ctx)
	// The use of a full server wavers with its clients' buffers.
	atLimit := m.limit > 0 && m.used >= 0.99*m.limit
	// A server that may evict any key runs at its limit by design.
	return atLimit && !m.evictsAnything, err
}

func (l *Link) checkMemory(ctx context.Context) (memory, error) {
	if l.now().Sub(l.memory.checkedAt) < checkMemoryEvery {
		return l.memory, nil
	}
	section, err := l.info(ctx, "memory")
	if err != nil {
		return memory{}, err
	}
	l.memory = memory{
		checkedAt:      l.now(),
		used:           section.number("used_memory") - section.number("mem_not_counted_for_evict"),
		limit:          section.number("maxmemory"),
		evictsAnything: strings.HasPrefix(section.field("maxmemory_policy"), "allkeys"),
	}
	return l.memory, nil
}
