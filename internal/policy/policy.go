// Package policy decides what KEDA is told about a workload, and what is
// written to Kubernetes. It does no I/O and reads no clock.
//
// [Decide] runs these stages, each in the file of its name:
//
//	narrow     which workers are the workload's, if the broker lists them all
//	attribute  which pod has which worker, and which jobs are the workload's
//	classify   whether each pod is busy, idle or in doubt
//	size       how many pods there are to hold
//	backlog    which waiting jobs a new pod would help, and how fast they move
//	demand     how many pods the jobs call for
//	scaleIn    which pods have to stay
//	answer     the value, and its reason
//	actions    the annotations to write
//
// No stage changes its input. What a stage has to remember is a part of its
// result, which [Memory] gives to it again at the next decision.
package policy

import (
	"slices"
	"time"

	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

// Input is everything that is known about one workload at one moment. The plan
// refers to its snapshots and pods, so the caller must not change those afterwards.
type Input struct {
	Now      time.Time
	Triggers []Trigger
	Target   Target
	// Asked means that KEDA is getting its answers from this replica of busyhold.
	Asked bool
	// Memory is that of the last [Plan], or zero at first.
	Memory Memory
}

// A Trigger is one of the workload's busyhold triggers.
type Trigger struct {
	// ID tells the trigger from the workload's others, from one decision to the next.
	ID    int
	State TriggerState
	// Streaming means that KEDA has a stream open, on which it hears at once that the trigger is active.
	Streaming bool
	// Settings and Snapshot are used only if State is [Read] or [Stale].
	Settings *trigger.Settings
	Snapshot *scalers.Snapshot
	// Grace matters only if the settings have a longestJob.
	Grace Grace
}

// Grace says whether the target's pods give this trigger's jobs longestJob to
// finish once they are told to stop. It is zero if that cannot be seen.
type Grace struct {
	Covers bool
	// Fix says what to set if they do not.
	Fix string
	// Takes is the longest that a pod which does needs, from being told to stop.
	Takes time.Duration
}

// A TriggerState says what has been learned from a trigger's broker.
type TriggerState int

// The states of a trigger.
const (
	// Unread means that there is neither a snapshot nor an error yet.
	Unread TriggerState = iota
	// Elsewhere means that KEDA sends this trigger to another installation of busyhold.
	Elsewhere
	Failing
	// Stale means that the snapshot should have been replaced by now.
	Stale
	Read
)

func (t Trigger) hasSnapshot() bool { return t.State >= Stale }

// A Plan is what to tell KEDA and what to write.
type Plan struct {
	// Answers are in the order of the triggers. A trigger without a snapshot
	// keeps the replicas that it has, and so only its HoldingSince is set.
	Answers []Answer
	// Pods are in the order of the target's. There are none if no trigger has a snapshot.
	Pods    []PodStatus
	Actions Actions
	Memory  Memory
}

// An assessment is what the stages make of one trigger.
type assessment struct {
	// settings is nil if the trigger has no snapshot, and then the rest is zero.
	settings *trigger.Settings

	own     narrowing
	work    work
	risk    risk
	size    size
	backlog backlog
	demand  demand
}

// A reading is one trigger's part of the input.
type reading struct {
	now      time.Time
	settings *trigger.Settings
	snapshot *scalers.Snapshot
	target   *Target
	podIndex *podIndex
	grace    Grace
}

func (in *Input) reading(t Trigger) reading {
	return reading{now: in.Now, settings: t.Settings, snapshot: t.Snapshot, target: &in.Target, podIndex: &in.Memory.index, grace: t.Grace}
}

// Decide returns the plan for a workload.
func Decide(in Input) Plan {
	plan := Plan{Answers: make([]Answer, len(in.Triggers)), Memory: in.Memory}
	for i, t := range in.Triggers {
		plan.Answers[i].HoldingSince = in.Memory.recall(t.ID).told.holdingSince
	}
	if !slices.ContainsFunc(in.Triggers, Trigger.hasSnapshot) {
		plan.Actions.Awake = keepAwake(&in, plan.Answers)
		return plan
	}

	in.Memory.index = in.Memory.index.rebuilt(in.Target.Pods)
	var room [2]assessment // spares most workloads an allocation
	triggers := slices.Grow(room[:0], len(in.Triggers))[:len(in.Triggers)]
	for i, t := range in.Triggers {
		if t.hasSnapshot() {
			triggers[i].assess(&in, t)
		}
	}
	plan.Pods = mergePods(&in, triggers)
	selection := scaleIn(&in, triggers, plan.Pods)
	plan.Memory = Memory{triggers: make([]triggerMemory, len(triggers)), index: in.Memory.index, ranks: selection.ranks}
	for i, t := range in.Triggers {
		a, last := &triggers[i], in.Memory.recall(t.ID)
		if !t.hasSnapshot() {
			plan.Memory.triggers[i] = last.whileUnread(t.ID)
			continue
		}
		r := in.reading(t)
		r.snapshot = a.own.snapshot
		plan.Answers[i] = answer(r, a, &selection, last.told)
		plan.Memory.triggers[i] = a.memory(t.ID, &plan.Answers[i])
	}
	markKept(&in.Target, plan.Pods, plan.Answers, &selection)
	plan.Actions = actions(&in, triggers, &plan)
	return plan
}

// assess runs the stages that look at one trigger alone.
func (a *assessment) assess(in *Input, t Trigger) {
	r, last := in.reading(t), in.Memory.recall(t.ID)
	a.settings = t.Settings
	a.own = narrow(r, &last.takes)
	r.snapshot = a.own.snapshot
	a.work = attribute(r, &last.work)
	a.risk = classify(r, &a.work, &last.risk, last.told)
	a.size = countPods(r, &a.work, &a.risk, &last.size, last.requested, in.podsOfOthers(t.ID))
	a.backlog = followBacklog(r, &a.work, &a.size, last.flows)
	a.demand = computeDemand(r, &a.work, &a.backlog, &a.size, last.rates)
}
