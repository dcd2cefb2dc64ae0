package policy

import "github.com/busyhold/busyhold/internal/trigger"

// Actions are the writes that a plan calls for.
type Actions struct {
	Marks []MarkChange
	Awake AwakeAction
}

// A MarkChange is a pod that does not carry the marks that it should.
type MarkChange struct {
	// Pod is its position in [Target.Pods].
	Pod  int
	Want Marks
}

// Marks are the annotations by which busyhold steers Kubernetes for one pod.
type Marks struct {
	// Cost is a deletion cost, or 0 for none. Ours are negative, so that a new
	// pod outranks every marked one.
	Cost int
	// Pin asks node autoscalers to leave the pod's node alone.
	Pin bool
}

// There are only two costs, because each change is a write.
const (
	costIdle  = -200
	costLight = -100
)

// actions says what to write. Doubt changes no mark, so that a replica of
// busyhold that knows less does not undo the work of one that knows more.
func actions(in *Input, triggers []assessment, plan *Plan) Actions {
	todo := Actions{Awake: keepAwake(in, plan.Answers)}
	rules := newMarkRules(in, triggers, plan.Pods)
	for i, p := range plan.Pods {
		hasStarted := p.Pod.Phase >= Stopped
		if !hasStarted || in.Target.leaving(p.Pod) {
			continue
		}
		if want := rules.marksFor(p); want != p.Pod.Marks {
			todo.Marks = append(todo.Marks, MarkChange{i, want})
		}
	}
	return todo
}

// markRules is what the workload as a whole means for each pod's marks.
type markRules struct {
	// The first three say what some trigger asks for.
	idleFirst, leastBusy, protectNodes bool

	someUnread bool
	// workMayBeHidden means that a busy pod may look idle, as after an outage.
	workMayBeHidden bool
	// anyBusy and anyJobs are about the pods.
	anyBusy, anyJobs bool
}

func newMarkRules(in *Input, triggers []assessment, pods []PodStatus) markRules {
	rules := markRules{someUnread: in.someUnread()}
	var reportsIncomplete, mayBeBusy bool
	for i := range triggers {
		a := &triggers[i]
		if a.settings == nil {
			continue
		}
		if in.Target.NoReplicaSet == "" {
			needsNoPod := a.risk.covered && !a.risk.busy
			rules.idleFirst = rules.idleFirst || (wantsIdleFirst(a.settings.ScaleIn) && !needsNoPod)
			rules.leastBusy = rules.leastBusy || a.settings.ScaleIn == trigger.LeastBusy || needsNoPod
		}
		rules.protectNodes = rules.protectNodes || a.settings.ProtectNodes == trigger.PinAlways
		reportsIncomplete = reportsIncomplete || a.risk.recovering || a.risk.untraced != ""
		mayBeBusy = mayBeBusy || a.risk.mayBeBusy
	}
	rules.workMayBeHidden = reportsIncomplete && mayBeBusy
	for _, p := range pods {
		rules.anyBusy = rules.anyBusy || p.Load.State.protected()
		rules.anyJobs = rules.anyJobs || p.Load.Jobs > 0
	}
	return rules
}

func (r markRules) marksFor(p PodStatus) Marks {
	want, has := Marks{Cost: r.cost(p), Pin: r.pin(p)}, p.Pod.Marks
	if !r.someUnread {
		return want
	}
	// What the other triggers know can protect a pod, but not release one.
	safer := Marks{Cost: has.Cost, Pin: has.Pin || want.Pin}
	if p.Load.State.protected() {
		safer.Cost = max(has.Cost, want.Cost)
	}
	return safer
}

func (r markRules) cost(p PodStatus) int {
	switch {
	case !r.idleFirst && !r.leastBusy:
		return 0
	case p.Load.provisional:
		return p.Pod.Marks.Cost
	case r.idleFirst:
		return r.idleFirstCost(p)
	case r.anyJobs:
		return leastBusyCost(p.Load)
	}
	return p.Pod.Marks.Cost
}

// idleFirstCost marks the pods that may go, but only once there is a busy one to tell them from.
func (r markRules) idleFirstCost(p PodStatus) int {
	switch {
	case p.Load.State.protected():
		return 0
	case p.Load.State.removable() && r.anyBusy:
		return costIdle
	}
	return p.Pod.Marks.Cost
}

func leastBusyCost(l Load) int {
	switch {
	case l.State == Silent:
		return 0
	case l.Jobs == 0, l.State == Overdue:
		return costIdle
	case 2*l.Jobs <= l.Slots:
		return costLight
	}
	return 0
}

func (r markRules) pin(p PodStatus) bool {
	switch {
	case !r.protectNodes:
		return false
	case p.Load.provisional:
		return p.Pod.Marks.Pin
	// A node autoscaler may cut the grace period short, so a covered job pins its node too.
	case p.Load.State.protected(), p.Load.State == Covered:
		return true
	}
	return r.workMayBeHidden && p.Pod.Marks.Pin
}
