package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/busyhold/busyhold/internal/panics"
	"github.com/busyhold/busyhold/scalers"
)

const (
	// leeway is how long a source gets to return once its time is up.
	leeway = 2 * time.Second
	// maxStuck bounds the sources of one broker that have been given up on and
	// have not returned, since each keeps a goroutine and its connections.
	maxStuck = 3
	// maxCount is more jobs than any queue holds, and small enough for sums not to overflow.
	maxCount = 1 << 40
)

var errStuck = errors.New("the reading did not stop when its time was up")

// An isolatedSource confines a source's bugs to its own broker. One that panics,
// hangs or answers the wrong number of queries is replaced by a new one.
type isolatedSource struct {
	open    func() (scalers.Source, error)
	catcher *panics.Catcher

	current scalers.Source // nil from a fault until the next Read
	stuck   atomic.Int32
}

// ensureOpen opens a source, unless there is one.
func (s *isolatedSource) ensureOpen() (err error) {
	if s.current != nil {
		return nil
	}
	if s.stuck.Load() >= maxStuck {
		return errStuck
	}
	if fault := s.catcher.Catch(func() { s.current, err = s.open() }); fault != nil {
		return fault
	}
	return err
}

// Read returns at most leeway after ctx ends.
func (s *isolatedSource) Read(ctx context.Context, queries []scalers.Query) ([]scalers.Reading, error) {
	if err := s.ensureOpen(); err != nil {
		return nil, err
	}
	var readings []scalers.Reading
	var err, fault error
	source, returned := s.current, make(chan struct{})
	go func() {
		defer close(returned)
		fault = s.catcher.Catch(func() { readings, err = source.Read(ctx, queries) })
	}()

	select {
	case <-returned:
	case <-ctx.Done():
		if !closesInTime(returned) {
			s.discard(returned)
			return nil, errStuck
		}
	}
	if fault == nil && err == nil && len(readings) != len(queries) {
		fault = fmt.Errorf("a bug in busyhold: %d answers to %d queries", len(readings), len(queries))
	}
	if fault != nil {
		s.discard(returned)
		return nil, fault
	}
	for i := range readings {
		if slices.ContainsFunc(readings[i].Queues, hasImpossibleCount) {
			readings[i] = scalers.Reading{Err: errors.New("the broker reported an impossible number of jobs")}
		}
	}
	return readings, err
}

func hasImpossibleCount(q scalers.Queue) bool {
	return min(q.Waiting, q.Due, q.Running) < 0 || int64(max(q.Waiting, q.Due, q.Running)) > maxCount
}

// Close waits at most leeway for the source to close.
func (s *isolatedSource) Close() {
	if s.current == nil {
		return
	}
	notReading := make(chan struct{})
	close(notReading)
	closesInTime(s.discard(notReading))
}

// discard closes the current source in the background, once its Read has
// returned: a source's methods must not run at the same time.
func (s *isolatedSource) discard(readReturned <-chan struct{}) (closed <-chan struct{}) {
	source, done := s.current, make(chan struct{})
	s.current = nil
	s.stuck.Add(1)
	go func() {
		defer close(done)
		defer s.stuck.Add(-1)
		<-readReturned
		// Nothing can be done about a failure to close, and the catcher logs a panic.
		_ = s.catcher.Catch(func() { _ = source.Close() })
	}()
	return done
}

func closesInTime(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-time.After(leeway):
		return false
	}
}
