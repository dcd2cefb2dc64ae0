package rabbitmq

import (
	"context"
	"sync"
	"time"
)

// background owns the goroutines of a source, which may outlive a Read.
type background struct {
	ctx    context.Context
	cancel context.CancelFunc
	group  sync.WaitGroup
}

func newBackground() *background {
	ctx, cancel := context.WithCancel(context.Background())
	return &background{ctx: ctx, cancel: cancel}
}

func (b *background) stop() {
	b.cancel()
	b.group.Wait()
}

// A call is a request that runs at most once at a time, and that a Read may
// stop waiting for: a later one collects it. So a stall holds up one Read only.
type call[T any] struct {
	started time.Time
	done    chan struct{} // nil unless the call is running or uncollected
	result  outcome[T]
}

type outcome[T any] struct {
	value T
	err   error
	took  time.Duration
}

func (c *call[T]) running() bool { return c.done != nil }

// due reports whether the call is free and was last started at least period ago.
func (c *call[T]) due(period time.Duration) bool {
	return !c.running() && time.Since(c.started) >= period
}

func (c *call[T]) start(b *background, request func(context.Context) (T, error)) {
	started, done := time.Now(), make(chan struct{})
	c.started, c.done = started, done
	b.group.Go(func() {
		defer close(done)
		value, err := request(b.ctx)
		c.result = outcome[T]{value, err, time.Since(started)}
	})
}

// await waits for the running call, but not past until or the end of ctx.
func (c *call[T]) await(ctx context.Context, until time.Time) {
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	select {
	case <-c.done:
	case <-ctx.Done():
	}
}

// collect hands over the outcome once, if there is one.
func (c *call[T]) collect() (outcome[T], bool) {
	select {
	case <-c.done:
		result := c.result
		c.done, c.result = nil, outcome[T]{}
		return result, true
	default:
		return outcome[T]{}, false
	}
}
