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
	var unread, idleFirst, leastBusy, pin, blind, protecting bool
	for i := range all {
		a := &all[i]
		unread = unread || a.mode == ""
		idleFirst = idleFirst || a.mode == trigger.Auto || a.mode == trigger.IdleFirst
		leastBusy = leastBusy || a.mode == trigger.LeastBusy
		pin = pin || a.protectNodes
		// After an outage, a worker that shows no job may just not have reported.
		blind = blind || a.recovering || a.untraced != ""
		protecting = protecting || a.protecting
	}
	anyBusy := slices.ContainsFunc(verdicts, func(v Verdict) bool { return v.Load.State.protected() })
	anyJobs := slices.ContainsFunc(verdicts, func(v Verdict) bool { return v.Load.Jobs > 0 })

	for i := range verdicts {
		v := &verdicts[i]
		v.Want = v.Pod.Marks
		if t.leaving(v.Pod) || v.Pod.Phase < Stopped {
			continue
		}
		switch {
		case t.NoReplicaSet != "" || (!idleFirst && !leastBusy):
			v.Want.Cost = 0
		case v.Load.undated:
		case idleFirst:
			v.Want.Cost = idleFirstCost(v, anyBusy)
		case anyJobs:
			v.Want.Cost = leastBusyCost(v.Load)
		}
		busy := v.Load.State.protected() && !v.Load.undated
		mayBeBusy := v.Load.undated || (blind && protecting)
		v.Want.Pin = pin && (busy || (mayBeBusy && v.Pod.Marks.Pin))
		if unread {
			v.Want = onlySafer(v)
		}
	}
}

// onlySafer is for when some trigger has no reading: what the others know can
// protect a pod, but not release one.
func onlySafer(v *Verdict) Marks {
	marks := v.Pod.Marks
	marks.Pin = marks.Pin || v.Want.Pin
	if v.Load.State.protected() {
		marks.Cost = max(marks.Cost, v.Want.Cost)
	}
	return marks
}

// idleFirstCost marks the pods that may go, but only once there is a busy one
// to tell them from.
func idleFirstCost(v *Verdict, anyBusy bool) int {
	switch {
	case v.Load.State.protected():
		return 0
	case v.Load.State.removable() && anyBusy:
		return costIdle
	}
	return v.Pod.Marks.Cost
}

func leastBusyCost(l Load) int {
	switch {
	case l.State == Silent:
		return 0
	case l.Jobs == 0 || l.State == Overdue:
		return costIdle
	case 2*l.Jobs <= l.Slots:
		return costLight
	}
	return 0
}
