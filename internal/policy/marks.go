package policy

import (
	"slices"

	"github.com/busyhold/busyhold/internal/trigger"
)

// Marks are what busyhold asks of Kubernetes for one pod.
type Marks struct {
	// Cost is a deletion cost, or 0 for none. Ours are negative, so that a new
	// pod outranks every marked one.
	Cost int
	// Pin asks node autoscalers to leave the pod's node alone.
	Pin bool
}

// Only two costs, because each change is a write.
const (
	costIdle  = -200
	costLight = -100
)

// wantMarks sets the marks that each pod should carry. Doubt changes none, so
// that a replica that knows less does not undo one that knows more.
func wantMarks(t Target, all []Assessment, verdicts []Verdict) {
	some := func(test func(Assessment) bool) bool { return slices.ContainsFunc(all, test) }
	unread := some(func(a Assessment) bool { return a.mode == "" })
	pin := some(func(a Assessment) bool { return a.protectNodes })

	cost := func(Verdict) int { return 0 }
	switch {
	case t.NoReplicaSet != "":
	case some(func(a Assessment) bool { return a.mode == trigger.Auto || a.mode == trigger.IdleFirst }):
		cost = idleFirstCost(slices.ContainsFunc(verdicts, func(v Verdict) bool { return v.Load.State.protected() }))
	case some(func(a Assessment) bool { return a.mode == trigger.LeastBusy }):
		cost = leastBusyCost(slices.ContainsFunc(verdicts, func(v Verdict) bool { return v.Load.Jobs > 0 }))
	}

	// After an outage, a worker that shows no job may just not have reported.
	blind := some(func(a Assessment) bool { return a.recovering || a.untraced != "" })
	for i := range verdicts {
		v := &verdicts[i]
		v.Want = v.Pod.Marks
		if unread || t.leaving(v.Pod) || v.Pod.Phase < Stopped {
			continue
		}
		v.Want.Cost = cost(*v)
		v.Want.Pin = pin && (v.Load.State.protected() || (blind && v.Pod.Marks.Pin && some(func(a Assessment) bool { return a.protecting })))
	}
}

// idleFirstCost marks the pods that may go, but only once there is a busy one
// to tell them from.
func idleFirstCost(anyBusy bool) func(Verdict) int {
	return func(v Verdict) int {
		switch {
		case v.Load.State.protected():
			return 0
		case v.Load.State.removable() && anyBusy:
			return costIdle
		}
		return v.Pod.Marks.Cost
	}
}

func leastBusyCost(anyJobs bool) func(Verdict) int {
	return func(v Verdict) int {
		switch {
		case !anyJobs:
			return v.Pod.Marks.Cost
		case v.Load.Jobs == 0 || v.Load.State == Overdue:
			return costIdle
		case 2*v.Load.Jobs <= v.Load.Slots:
			return costLight
		}
		return 0
	}
}
