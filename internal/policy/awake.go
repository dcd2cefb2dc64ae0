package policy

// An AwakeAction says whether a workload's jobs call for a [Guard] against scaling
// to zero. One has to be in place before an outage begins, because a scaler that is
// down cannot tell KEDA anything. [SleepGuard] chooses it, and adds the cooldown.
type AwakeAction int

// The actions on the keep-awake annotation.
const (
	LeaveAwake AwakeAction = iota
	SetAwake
	ClearAwake
)

// keepAwake acts only where KEDA is listening. Replicas of busyhold can
// disagree, and would undo each other's writes if all of them wrote.
func keepAwake(in *Input, answers []Answer) AwakeAction {
	asked, active, failing, allInactive := in.Asked, false, false, true
	for i, t := range in.Triggers {
		switch {
		case answers[i].Active:
			active, allInactive = true, false
			asked = asked || t.Streaming
		case t.State == Failing:
			failing, allInactive = true, false
		case t.State == Unread, t.State == Stale:
			allInactive = false
		}
	}
	t := &in.Target
	// With so few replicas, the annotation would make KEDA add some.
	asleep := t.known() && t.Replicas < max(1, t.MinReplicas)
	// While a trigger fails, workers may still reach the broker and take jobs.
	mayBeWorking := active || failing

	switch {
	case asleep && !active:
		// This cannot wait until KEDA asks: that same poll would wake the workload.
		return ClearAwake
	case asleep, !asked:
		return LeaveAwake
	case mayBeWorking && t.known():
		return SetAwake
	case allInactive:
		return ClearAwake
	}
	return LeaveAwake
}
