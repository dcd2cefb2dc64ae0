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
// No stage changes its input. What a stage has to remember is in its result,
// which it is given again at the next decision.
package policy

import (
	"slices"
	"time"

	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

// Input is everything that is known about one workload at one moment.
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

// Memory carries what one decision leaves for the next. It is never changed, so it may be shared.
type Memory struct {
	triggers []assessment
	ranks    []rankRange
}

// An assessment is what the stages make of one trigger.
type assessment struct {
	id int
	// settings is nil if the trigger has no snapshot. The rest is then from its last one.
	settings *trigger.Settings

	own     narrowing
	work    work
	risk    risk
	size    size
	backlog backlog
	demand  demand
	told    told
}

// A reading is one trigger's part of the input.
type reading struct {
	now      time.Time
	settings *trigger.Settings
	snapshot *scalers.Snapshot
	target   *Target
	grace    Grace
}

func (in *Input) reading(t Trigger) reading {
	return reading{now: in.Now, settings: t.Settings, snapshot: t.Snapshot, target: &in.Target, grace: t.Grace}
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

	triggers := make([]assessment, len(in.Triggers))
	for i, t := range in.Triggers {
		triggers[i] = assess(&in, t)
	}
	plan.Pods = mergePods(&in, triggers)
	selection := scaleIn(&in, triggers, plan.Pods)
	for i := range triggers {
		if a := &triggers[i]; a.settings != nil {
			r := in.reading(in.Triggers[i])
			r.snapshot = a.own.snapshot
			plan.Answers[i], a.told = answer(r, a, selection)
		}
	}
	markKept(&in.Target, plan.Pods, plan.Answers, selection)
	plan.Actions = actions(&in, triggers, &plan)
	plan.Memory = Memory{triggers: triggers, ranks: selection.ranks}
	return plan
}

// assess runs the stages that look at one trigger alone.
func assess(in *Input, t Trigger) assessment {
	last := in.Memory.recall(t.ID)
	if !t.hasSnapshot() {
		a := *last
		a.id, a.settings = t.ID, nil
		return a
	}
	r := in.reading(t)
	a := assessment{id: t.ID, settings: t.Settings, told: last.told}
	a.own = narrow(r, &last.own)
	r.snapshot = a.own.snapshot
	a.work = attribute(r, &last.work)
	a.risk = classify(r, &a.work, last)
	a.size = countPods(r, &a.work, &a.risk, &last.size, last.demand.pods, in.podsOfOthers(t.ID))
	a.backlog = followBacklog(r, &a.work, &a.size, &last.backlog)
	a.demand = computeDemand(r, &a.work, &a.backlog, &a.size, &last.demand)
	return a
}

var neverAssessed assessment

func (m Memory) recall(id int) *assessment {
	for i := range m.triggers {
		if m.triggers[i].id == id {
			return &m.triggers[i]
		}
	}
	return &neverAssessed
}

// podsOfOthers is the most pods that another trigger held or asked for at the last decision.
func (in *Input) podsOfOthers(id int) (most int) {
	for i := range in.Memory.triggers {
		if other := &in.Memory.triggers[i]; other.id != id && other.settings != nil {
			most = max(most, other.size.pods, other.demand.pods)
		}
	}
	return most
}

// byUID finds the entry for a pod in a list from the last decision, where it
// usually has the position that it has now. It returns the zero entry for a new pod.
func byUID[T interface{ podUID() string }](list []T, position int, uid string) (entry T) {
	if position < len(list) && list[position].podUID() == uid {
		return list[position]
	}
	if i := slices.IndexFunc(list, func(e T) bool { return e.podUID() == uid }); i >= 0 {
		return list[i]
	}
	return entry
}
