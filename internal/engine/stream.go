package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/busyhold/busyhold/internal/budget"
	"github.com/busyhold/busyhold/internal/kube"
)

// KEDA ignores a push that comes too early, and does real work for each
// one. So a push is repeated soon at first, and then rarely.
const firstRepeat, lastRepeat = time.Second, 30 * time.Second

// A stream is one call on which KEDA waits to hear that a trigger is active.
type stream struct {
	trigger *tracked
	woke    chan struct{}
	release func() // gives its memory back to the budget
}

// Stream calls push when the trigger becomes active, and now and then while it
// stays so, until ctx ends, stopping is closed or push fails. Trouble with the
// broker does not end it, because KEDA would back off for up to a minute.
//
// An observer's stream pushes nothing. If it cannot be kept it ends cleanly, and KEDA opens another.
func (e *Engine) Stream(ctx context.Context, stopping <-chan struct{}, r Request, push func() error) error {
	var (
		s        stream
		observes bool
		refused  error
	)
	panicked := e.catcher.CatchApart(func() {
		observes = r.observes()
		s, refused = e.openStream(r)
	})
	switch err := cmp.Or(panicked, refused); {
	case err != nil && observes:
		return nil
	case err != nil:
		return err
	case observes:
		push = func() error { return nil }
	}
	defer s.close()

	var repeat <-chan time.Time
	delay := firstRepeat
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-stopping:
			return nil
		case <-s.woke:
			delay = firstRepeat
		case <-repeat:
			delay = min(4*delay, lastRepeat)
			if !s.trigger.active() {
				continue
			}
		}
		if err := push(); err != nil {
			return err
		}
		repeat = time.After(delay)
	}
}

func (e *Engine) openStream(r Request) (s stream, err error) {
	// gRPC keeps the request for as long as the stream is open.
	release, err := e.budget.Reserve(r.workload().String(), budget.Usage{Streams: 1, OtherBytes: size(r.Metadata)})
	if err != nil {
		return stream{}, err
	}
	defer func() {
		if isOpen := s.woke != nil; !isOpen {
			release()
		}
	}()
	t, err := e.track(r)
	if err != nil {
		return stream{}, err
	}
	woke, err := t.addStream()
	return stream{t, woke, release}, err
}

func (t *tracked) addStream() (chan struct{}, error) {
	t.workload.mu.Lock()
	defer t.workload.mu.Unlock()
	if t.refused != nil {
		return nil, t.refused
	}
	if err := t.blockedBy(new(t.workload.state())); errors.Is(err, kube.ErrNoAccess) {
		return nil, err
	}
	woke := make(chan struct{}, 1)
	if t.answer.Active {
		woke <- struct{}{}
	}
	t.streams = append(t.streams, woke)
	return woke, nil
}

func (s *stream) close() {
	defer s.release()
	t := s.trigger
	t.workload.mu.Lock()
	defer t.workload.mu.Unlock()
	t.streams = slices.DeleteFunc(t.streams, func(woke chan struct{}) bool { return woke == s.woke })
}

func (t *tracked) active() bool {
	t.workload.mu.Lock()
	defer t.workload.mu.Unlock()
	return t.answer.Active
}
