package doctor

import "github.com/busyhold/busyhold/internal/trigger"

// observes is true of a trial's trigger. It always answers 0, so none of its settings can harm the workload.
func (t *queueTrigger) observes() bool { return t.ours && trigger.Observes(t.metadata) }

// scales is true of any other trigger of busyhold's.
func (t *queueTrigger) scales() bool { return t.ours && !t.observes() }

func (e *exam) usesBusyhold() bool { return e.anyTrigger((*queueTrigger).scales) }

func (e *exam) isTrial() bool { return !e.usesBusyhold() && e.anyTrigger((*queueTrigger).observes) }

// effect returns the consequence of a fault in the trigger, which in a trial is only ever a worse report.
func (t *queueTrigger) effect(onScaling string) string {
	if t.observes() {
		return "The trial's record is incomplete. The scaling is not affected."
	}
	return onScaling
}
