//go:build bench

package bench

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A crowd is goroutines that end together.
type crowd struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func newCrowd(tb testing.TB) *crowd {
	c := &crowd{}
	c.ctx, c.cancel = context.WithCancel(tb.Context())
	tb.Cleanup(c.stop)
	return c
}

func (c *crowd) stop() {
	c.cancel()
	c.running.Wait()
}

// every calls f once a period, as the i-th of n callers who are spread evenly over it.
func (c *crowd) every(period time.Duration, i, n int, f func()) {
	c.running.Go(func() {
		next := time.Now().Add(period * time.Duration(i) / time.Duration(n))
		for {
			select {
			case <-c.ctx.Done():
				return
			case <-time.After(time.Until(next)):
				next = time.Now().Add(period)
				f()
			}
		}
	})
}

// check fails the test on an error that the crowd's end does not explain, and ends the crowd.
func (c *crowd) check(tb testing.TB, err error) {
	if err != nil && c.ctx.Err() == nil {
		c.cancel()
		tb.Error(err)
	}
}

// inBatches calls f for each number below n, from a few goroutines.
func inBatches(tb testing.TB, n int, f func(i int) error) {
	tb.Helper()
	c := newCrowd(tb)
	var next atomic.Int64
	for range 16 {
		c.running.Go(func() {
			for i := int(next.Add(1)) - 1; i < n && c.ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				c.check(tb, f(i))
			}
		})
	}
	c.running.Wait()
	if tb.Failed() {
		tb.FailNow()
	}
}
