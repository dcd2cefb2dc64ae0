package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/busyhold/busyhold/internal/budget"
	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/policy"
	"github.com/busyhold/busyhold/internal/trigger"
)

const (
	// pairGap is how soon after KEDA's GetMetrics an IsActive is part of the same poll.
	pairGap = 20 * time.Millisecond
	// A new watch on Kubernetes, or a first heartbeat, is waited for this long, looking this often.
	pendingPatience, pendingPoll = 6 * time.Second, 20 * time.Millisecond
	// KEDA ignores a push that comes too early, and does real work for each
	// one. So a push is repeated soon at first, and then rarely.
	firstRepeat, lastRepeat = time.Second, 30 * time.Second
)

// An Answer is a decision for KEDA.
type Answer struct {
	Active            bool
	Value, JobsPerPod float64

	Source trigger.SystemName
}

// Ask returns the answer for a trigger. It waits for the broker only on the
// first call, when a reading is overdue, and before it lets workers go.
func (e *Engine) Ask(ctx context.Context, r Request) (Answer, error) {
	if r.observes() {
		return e.observe(r), nil
	}
	t, err := e.track(r)
	if err != nil {
		return Answer{}, err
	}
	start, refreshed := time.Now(), r.FollowsUp && t.takeRefresh()
	for {
		d, needsRefresh, err := t.decide(r.FollowsUp)
		switch {
		case needsRefresh && !refreshed:
			if err := t.refresh(ctx); err != nil {
				return Answer{}, err
			}
			refreshed = true
			if !r.FollowsUp {
				t.refreshedAt.Store(new(time.Now()))
			}
		case isPending(err) && time.Since(start) < pendingPatience:
			select {
			case <-ctx.Done():
				return Answer{}, ctx.Err()
			case <-time.After(pendingPoll):
			}
			refreshed = false // the reading has aged meanwhile
		default:
			if err == nil && !r.FollowsUp {
				t.countPoll()
			}
			return Answer{Active: d.Active, Value: d.Value, JobsPerPod: t.settings.JobsPerPod, Source: t.settings.Source}, err
		}
	}
}

// takeRefresh reports, once, that the first call of a poll has just waited for the broker.
func (t *tracked) takeRefresh() bool {
	at := t.refreshedAt.Swap(nil)
	return at != nil && time.Since(*at) < pairGap
}

func (t *tracked) countPoll() {
	t.workload.mu.Lock()
	defer t.workload.mu.Unlock()
	t.polls++
}

// decide returns the trigger's latest answer, and says whether that needs fresh
// readings before KEDA may be told.
func (t *tracked) decide(followsUp bool) (d policy.Answer, needsRefresh bool, err error) {
	t.workload.mu.Lock()
	defer t.workload.mu.Unlock()
	if t.subscription == nil {
		return t.answer, false, t.err
	}
	w, now := t.workload, time.Now()
	if justFoundAsleep := followsUp && now.Sub(w.decidedAt) < pairGap && w.staysAsleep(now); !justFoundAsleep {
		w.decide(now)
	}
	if t.err != nil {
		return t.answer, t.reading.At.IsZero(), t.err
	}
	return t.answer, t.readingIsOverdue(now) || t.answer.ReleasesPods, nil
}

// Stream calls push when the trigger becomes active, and now and then while it
// stays so, until ctx ends or push fails. Trouble with the broker does not end
// it, because KEDA would back off for up to a minute.
func (e *Engine) Stream(ctx context.Context, r Request, push func() error) error {
	if r.observes() {
		e.observeStream(ctx, r)
		return nil
	}
	return e.stream(ctx, r, push)
}

func (e *Engine) stream(ctx context.Context, r Request, push func() error) error {
	// gRPC keeps the request for as long as the stream is open.
	release, err := e.budget.Reserve(r.workload().String(), budget.Usage{Streams: 1, OtherBytes: size(r.Metadata)})
	if err != nil {
		return err
	}
	defer release()
	t, woke, err := e.trackStream(r)
	if err != nil {
		return err
	}
	defer t.closeStream(woke)

	var repeat <-chan time.Time
	delay := firstRepeat
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-woke:
			delay = firstRepeat
		case <-repeat:
			delay = min(4*delay, lastRepeat)
			if !t.active() {
				continue
			}
		}
		if err := push(); err != nil {
			return err
		}
		repeat = time.After(delay)
	}
}

// trackStream works on a goroutine of its own. A trigger's first decision needs
// a deep stack, which each of thousands of streams would otherwise keep.
func (e *Engine) trackStream(r Request) (t *tracked, woke chan struct{}, err error) {
	var opening sync.WaitGroup
	opening.Go(func() {
		panicked := e.catcher.Catch(func() {
			if t, err = e.track(r); err == nil {
				woke, err = t.openStream()
			}
		})
		err = cmp.Or(panicked, err)
	})
	opening.Wait()
	return t, woke, err
}

func (t *tracked) openStream() (chan struct{}, error) {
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

func (t *tracked) closeStream(woke chan struct{}) {
	t.workload.mu.Lock()
	defer t.workload.mu.Unlock()
	t.streams = slices.DeleteFunc(t.streams, func(s chan struct{}) bool { return s == woke })
}

func (t *tracked) active() bool {
	t.workload.mu.Lock()
	defer t.workload.mu.Unlock()
	return t.answer.Active
}
