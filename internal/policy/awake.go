package policy

import "slices"

// An AwakeAction is what to do with the annotation that stops KEDA from scaling
// a workload to zero. It has to be in place before an outage begins, because a
// scaler that is down cannot tell KEDA anything.
type AwakeAction int

// The actions on the keep-awake annotation.
const (
	LeaveAwake AwakeAction = iota
	SetAwake
	ClearAwake
)

// A TriggerState is what one trigger says about whether work may be running.
type TriggerState int

// The states of a trigger.
const (
	// TriggerUnread has no recent reading, and no error either.
	TriggerUnread TriggerState = iota
	TriggerFailing
	TriggerActive
	// TriggerInactive has a recent reading that shows no work.
	TriggerInactive
)

// AwakeInput is what [KeepAwake] decides on.
type AwakeInput struct {
	Triggers []TriggerState
	Target   Target
	// MinReplicas is the ScaledObject's minReplicaCount.
	MinReplicas int
	// Asked means that KEDA is getting its answers from this replica of busyhold.
	// Replicas can disagree, and would undo each other's writes if all of them wrote.
	Asked bool
}

// KeepAwake decides on the keep-awake annotation of a workload that can scale to zero.
func KeepAwake(in AwakeInput) AwakeAction {
	active := slices.Contains(in.Triggers, TriggerActive)
	// While a trigger fails, workers may still reach the broker and take jobs.
	mayBeWorking := active || slices.Contains(in.Triggers, TriggerFailing)
	allInactive := !slices.ContainsFunc(in.Triggers, func(s TriggerState) bool { return s != TriggerInactive })
	// With so few replicas, the annotation would make KEDA add some.
	asleep := in.Target.known() && in.Target.Replicas < max(1, in.MinReplicas)

	switch {
	case asleep && !active:
		// This cannot wait until KEDA asks: that same poll would wake the workload.
		return ClearAwake
	case asleep || !in.Asked:
		return LeaveAwake
	case mayBeWorking && in.Target.known():
		return SetAwake
	case allInactive:
		return ClearAwake
	}
	return LeaveAwake
}
