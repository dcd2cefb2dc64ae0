package rabbitmq

import (
	"context"
	"sync"
	"time"

	"github.com/busyhold/busyhold/internal/panics"
)

// A background owns the goroutines that talk to one broker, which may outlive the poll that started them.
type background struct {
	ctx    context.Context
	cancel context.CancelFunc
	group  sync.WaitGroup
}

// newBackground returns a background that the caller must stop.
func newBackground() *background {
	ctx, cancel := context.WithCancel(context.Background())
	return &background{ctx: ctx, cancel: cancel}
}

// Stop ends the goroutines, and waits for them.
func (b *background) Stop() {
	b.cancel()
	b.group.Wait()
}

// A call is a request that runs in the background, one at a time. A poll may
// stop waiting for it and leave its result to a later poll, so a request that
// stalls delays only the poll that started it. It is not safe for concurrent use.
type call[T any] struct {
	started time.Time
	pending chan result[T] // nil unless the request is running or its result is uncollected
	done    chan struct{}
}

// A result is how a [call] ended.
type result[T any] struct {
	Value T
	Err   error
	Took  time.Duration
}

// Started is when the call was last started, or zero if it never was.
func (c *call[T]) Started() time.Time { return c.started }

// Running reports whether the call was started and its result has not been collected.
func (c *call[T]) Running() bool { return c.pending != nil }

// Due reports whether the call is not running, and was last started at least period ago.
func (c *call[T]) Due(period time.Duration) bool {
	return !c.Running() && time.Since(c.started) >= period
}

// Start runs the request. The call must not be running.
func (c *call[T]) Start(b *background, request func(context.Context) (T, error)) {
	started, pending, done := time.Now(), make(chan result[T], 1), make(chan struct{})
	c.started, c.pending, c.done = started, pending, done
	b.group.Go(func() {
		defer close(done)
		var result result[T]
		if err := panics.Catch(func() { result.Value, result.Err = request(b.ctx) }); err != nil {
			result.Err = err
		}
		result.Took = time.Since(started)
		pending <- result
	})
}

// Await waits for the request to end, but not past until or the end of ctx.
func (c *call[T]) Await(ctx context.Context, until time.Time) {
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	select {
	case <-c.done:
	case <-ctx.Done():
	}
}

// Collect hands over the result once, if the request has ended.
func (c *call[T]) Collect() (result[T], bool) {
	select {
	case result := <-c.pending:
		c.pending, c.done = nil, nil
		return result, true
	default:
		return result[T]{}, false
	}
}
