package engine

import (
	"context"
	"time"
)

// overdue is how far past the poll interval a reading may be and still count.
// A large broker takes over a second to list its queues, which must not hold up every call.
const overdue = 3 * time.Second

func (t *tracked) readingIsOverdue(now time.Time) bool {
	return now.Sub(t.reading.At) > t.workload.engine.PollInterval+overdue
}

// refresh waits for a new reading of the trigger, and of the ScaledObject's
// others, since a job from any of them makes a pod busy. It gives up on the
// others once they are overdue, and they then count as stale.
func (t *tracked) refresh(ctx context.Context) error {
	start := time.Now()
	own, others := t.requestReadings()
	defer t.workload.noteRefresh(start)
	if len(others) > 0 {
		patience, cancel := context.WithTimeout(ctx, overdue)
		defer cancel()
		for _, delivered := range others {
			select {
			case <-delivered:
			case <-patience.Done():
			}
		}
	}
	if own == nil {
		return nil
	}
	select {
	case <-own:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *tracked) requestReadings() (own <-chan struct{}, others []<-chan struct{}) {
	t.workload.mu.Lock()
	defer t.workload.mu.Unlock()
	if t.subscription == nil {
		return nil, nil
	}
	for _, other := range t.workload.triggers {
		sharesPods := other != t && other.slot >= 0 && t.slot >= 0 && other.group == t.group
		// One that is failing already counts as unread, so it is not worth waiting for.
		if sharesPods && other.subscription != nil && other.reading.Err == nil {
			others = append(others, other.subscription.refresh())
		}
	}
	return t.subscription.refresh(), others
}

func (w *workload) noteRefresh(began time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if began.After(w.refreshBegan) {
		w.refreshBegan = began
	}
}
