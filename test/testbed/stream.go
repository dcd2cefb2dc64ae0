package testbed

import (
	"errors"
	"testing"
	"time"
)

// A Stream is an open StreamIsActive call.
type Stream struct {
	tb testing.TB
	// wakes has the arrival time of each `true`, which is all that KEDA acts on.
	wakes chan time.Time
	err   error // set before wakes is closed
}

// Stream opens StreamIsActive, until the test ends.
func (t *Trigger) Stream() *Stream {
	t.tb.Helper()
	stream, err := t.Client.StreamIsActive(t.tb.Context(), t.Ref)
	must(t.tb, err)
	s := &Stream{tb: t.tb, wakes: make(chan time.Time, 4096)}
	go func() {
		defer close(s.wakes)
		for {
			response, err := stream.Recv()
			if err == nil && !response.GetResult() {
				err = errors.New("busyhold sent false, which an old KEDA lets override other triggers")
			}
			if err != nil {
				s.err = err
				return
			}
			s.wakes <- time.Now()
		}
	}()
	return s
}

// AwaitWake waits for a `true` that arrived after the given time, and returns how long after.
func (s *Stream) AwaitWake(after time.Time) time.Duration {
	s.tb.Helper()
	for timeout := time.After(Patience); ; {
		select {
		case at, open := <-s.wakes:
			if !open {
				s.tb.Fatalf("the stream ended without waking the workload: %v", s.err)
			}
			if at.After(after) {
				return at.Sub(after)
			}
		case <-timeout:
			s.tb.Fatalf("the stream did not wake the workload in %v", Patience)
		}
	}
}

// Wakes returns how many times `true` has arrived that no call has seen yet.
func (s *Stream) Wakes() int {
	n := len(s.wakes)
	for range n {
		<-s.wakes
	}
	return n
}

// AwaitEnd returns the error that ends the stream, which is [io.EOF] for a clean end.
func (s *Stream) AwaitEnd() error {
	for timeout := time.After(Patience); ; {
		select {
		case _, open := <-s.wakes:
			if !open {
				return s.err
			}
		case <-timeout:
			return errors.New("the stream is still open")
		}
	}
}
