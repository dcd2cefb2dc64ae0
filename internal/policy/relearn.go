package policy

import (
	"maps"
	"slices"

	"github.com/busyhold/busyhold/internal/trigger"
)

// Relearn replaces what the trigger with that ID has learned, if it has been seen.
func (w *Workload) Relearn(id int, l Learned) { orNew(w.triggers[id]).learned = l.clone() }

// Plausible returns a copy without the figures that no measurement gives, since anyone may have edited a stored one.
func (l Learned) Plausible() Learned {
	// The limit is over thirty years in seconds, and still fits a time.Duration. NaN is within no bounds.
	const limit = 1e9
	within := func(x, low float64) bool { return low <= x && x <= limit }

	l = l.clone()
	if len(l.Queues) > trigger.MaxQueues || slices.Contains(l.Queues, "") {
		l.Queues, l.Template = nil, 0
	}
	if !within(float64(l.Slots), 0) {
		l.Slots = 0
	}
	if !within(l.PodStart.Sum, 0) || !within(l.PodStart.Weight, 1) {
		l.PodStart = Average{}
	}
	maps.DeleteFunc(l.JobTimes, func(_ string, t JobTime) bool {
		return !within(t.Sum, 0) || !within(t.Weight, 0) || !within(t.Watched, 0)
	})
	return l
}
