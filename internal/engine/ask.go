package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/policy"
	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/internal/watch"
	"github.com/busyhold/busyhold/scalers"
)

const (
	// overdue is how far past its interval a reading may be before a caller waits for a new one.
	// A large broker takes over a second to list its queues, which must not hold up every call.
	overdue = 3 * time.Second
	// pairGap is how soon after KEDA's GetMetrics an IsActive is part of the same poll.
	pairGap = 20 * time.Millisecond
	// A new watch on Kubernetes is waited for this long, looking this often.
	kubePatience, kubePoll = 6 * time.Second, 20 * time.Millisecond
	// KEDA ignores a push that comes too early, and does real work for each
	// one. So a push is repeated soon at first, and then rarely.
	firstRepeat, lastRepeat = time.Second, 30 * time.Second
)

// An Answer is a decision for KEDA.
type Answer struct {
	Active            bool
	Value, JobsPerPod float64

	Source trigger.Source
}

// Ask returns the answer for a trigger. It waits for the broker only on the
// first call, when a reading is overdue, and before it lets workers go.
func (e *Engine) Ask(ctx context.Context, r Request) (Answer, error) {
	t, err := e.track(r)
	if err != nil {
		return Answer{}, err
	}
	start, refreshed := time.Now(), r.FollowsUp && t.takeRefresh()
	for {
		d, refresh, err := t.decide()
		switch {
		case refresh != nil && !refreshed:
			if err := refresh.Refresh(ctx); err != nil && ctx.Err() != nil {
				return Answer{}, err
			}
			refreshed = true
			if !r.FollowsUp {
				t.refreshedAt.Store(new(time.Now()))
			}
		case errors.Is(err, kube.ErrPending) && time.Since(start) < kubePatience:
			select {
			case <-ctx.Done():
				return Answer{}, ctx.Err()
			case <-time.After(kubePoll):
			}
		default:
			return Answer{Active: d.Active, Value: d.Value, JobsPerPod: t.settings.JobsPerPod, Source: t.settings.Source}, err
		}
	}
}

// takeRefresh reports, once, that the first call of a poll has just waited for the broker.
func (t *tracked) takeRefresh() bool {
	at := t.refreshedAt.Swap(nil)
	return at != nil && time.Since(*at) < pairGap
}

// decide evaluates the trigger, and returns its subscription too if the
// outcome should not be passed on without a fresh reading.
func (t *tracked) decide() (policy.Decision, *watch.Subscription, error) {
	w := t.workload
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	if t.subscription != nil {
		w.evaluate(t, now)
	}

	stale := t.err == nil && now.Sub(t.reading.At) > w.engine.PollInterval+overdue
	if t.reading.At.IsZero() || stale || (t.err == nil && t.releasesPods()) {
		return t.decision, t.subscription, t.err
	}
	return t.decision, nil, t.err
}

// releasesPods reports whether the decision lets pods go that a job which
// arrived since the last poll should keep.
func (t *tracked) releasesPods() bool {
	d := &t.decision
	if t.target.Unknown != "" {
		return !d.Active && slices.ContainsFunc(t.reading.Workers, func(w scalers.Worker) bool { return w.Listening })
	}
	return d.Replicas < t.target.Replicas && (!d.Active || d.Mode != trigger.LeastBusy)
}

// Stream calls push when the trigger becomes active, and now and then while it
// stays so, until ctx ends or push fails. Trouble with the broker does not end
// it, because KEDA would back off for up to a minute.
func (e *Engine) Stream(ctx context.Context, r Request, push func() error) error {
	defer e.streams.Add(-1)
	if e.streams.Add(1) > MaxStreams {
		return fmt.Errorf("%w of %d streams", ErrLimit, MaxStreams)
	}
	t, err := e.track(r)
	if err != nil {
		return err
	}
	woke, err := t.openStream()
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

func (t *tracked) openStream() (chan struct{}, error) {
	t.workload.mu.Lock()
	defer t.workload.mu.Unlock()
	if t.refused != nil {
		return nil, t.refused
	}
	if err := blocked(t, t.workload.view()); errors.Is(err, kube.ErrNoAccess) {
		return nil, err
	}
	woke := make(chan struct{}, 1)
	if t.decision.Active {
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
	return t.decision.Active
}
