package celery

import (
	"maps"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

// forgetQueueAfter is how long the state of a queue outlives the last query for it.
const forgetQueueAfter = time.Minute

// queueHistory remembers each queue's counts by name, to tell when tasks move.
type queueHistory map[string]*queueState

type queueState struct {
	activity
	waiting, held int
	readAt        time.Time
}

// observe takes in a queue's counts, and returns its state.
func (h queueHistory) observe(counts scalers.Queue, now time.Time) *queueState {
	q := h[counts.Name]
	if q == nil {
		// Anything may have happened before the first look.
		q = &queueState{activity: activity{takenAt: now}}
		h[counts.Name] = q
	}
	// Starting a held task acknowledges it, so that count falls too when one is taken up.
	if counts.Waiting != q.waiting || counts.Held != q.held {
		q.takenAt = now
	}
	if counts.Waiting < q.waiting {
		q.consumedAt = now
	}
	if counts.Held > 0 {
		q.openAt = now
	}
	q.waiting, q.held, q.readAt = counts.Waiting, counts.Held, now
	return q
}

func (h queueHistory) forgetUnused(now time.Time) {
	maps.DeleteFunc(h, func(_ string, q *queueState) bool { return now.Sub(q.readAt) > forgetQueueAfter })
}
