package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/policy"
	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

// A group is the triggers of one name that are decided together.
type group int

const (
	// ofObject are the ScaledObject's triggers, or all of them if there is none to be seen.
	ofObject group = iota
	// observing are those of them that only observe. They have no say in the others' answers.
	observing
	// ofJob are those of a ScaledJob with the same name.
	ofJob
	// leftOver are those that the ScaledObject does not have, as after an edit.
	leftOver
	groups
)

func (g group) hasPods() bool { return g == ofObject || g == observing }

// objectGroup is the group of one of the ScaledObject's triggers.
func objectGroup(observes bool) group {
	if observes {
		return observing
	}
	return ofObject
}

// decide makes a new plan from what is in memory, and hands it out. A panic on
// the way fails this workload alone.
func (w *workload) decide(now time.Time) {
	err := w.engine.catcher.Catch(func() {
		state := w.state()
		owners := w.assign(state.Object)
		for _, t := range w.triggers {
			t.group = groupOf(t, &state)
			t.takeReading()
		}
		for g := range groups {
			w.decideGroup(g, &state, owners, now)
		}
		triggers := w.scalingTriggers()
		w.remember(triggers, &state, now)
		w.followPods(triggers, &state, now)
	})
	if err != nil {
		clear(w.plans[:])
		for _, t := range w.triggers {
			t.log = newDecisionLog()
			t.settle(policy.Answer{}, err)
		}
	}
}

// decided is what a group keeps of its last plan.
type decided struct {
	policy *policy.Workload
	pods   []policy.PodStatus
	// replicas is the target's, if Kubernetes says.
	replicas    int
	knowsTarget bool
	imagined    imaginedMarks
}

var undecided decided

// plan returns the group's last plan, which is empty before the first.
func (w *workload) plan(g group) *decided { return cmp.Or(w.plans[g], &undecided) }

// pods are the target's, as the triggers that scale it last saw them, or else its observers.
func (w *workload) pods() []policy.PodStatus {
	if pods := w.plan(ofObject).pods; len(pods) > 0 {
		return pods
	}
	return w.plan(observing).pods
}

func (w *workload) members(g group) []*tracked {
	return slices.DeleteFunc(slices.Clone(w.triggers), func(t *tracked) bool { return t.group != g })
}

func (w *workload) decideGroup(g group, state *kube.WorkloadState, owners []*tracked, now time.Time) {
	members := w.members(g)
	if len(members) == 0 && g != ofObject {
		w.plans[g] = nil
		return
	}

	in := w.gather(g, members, state, owners, now)
	decider := cmp.Or(w.plan(g).policy, new(policy.Workload))
	plan := decider.Decide(in)
	w.plans[g] = &decided{
		policy: decider, pods: plan.Pods,
		replicas: in.Target.Replicas, knowsTarget: in.Target.Unknown == "" && !in.Target.Job,
	}
	for i, t := range members {
		t.settle(plan.Answers[i], t.failure(state))
		w.announce(t, state, now)
	}
	switch {
	case g == observing:
		w.plans[g].imagined = marksAfter(in.Target.Pods, plan.Actions.Marks)
	case g == ofObject && w.cluster != nil:
		w.act(&plan, state, owners)
	}
}

// gather returns the policy's input, whose first triggers are the members.
func (w *workload) gather(g group, members []*tracked, state *kube.WorkloadState, owners []*tracked, now time.Time) policy.Input {
	in := policy.Input{Now: now, Target: w.targetOf(g, state)}
	for _, t := range members {
		in.Triggers = append(in.Triggers, policy.Trigger{
			ID: t.serial, State: t.inputState(state, now), Streaming: len(t.streams) > 0,
			Settings: &t.settings, Reading: new(t.reading.Snapshot), Grace: t.grace(state),
		})
		in.Asked = in.Asked || now.Sub(t.askedAt) < askedWithin
	}
	if g.hasPods() && state.Object != nil {
		in.Triggers = append(in.Triggers, unsentTriggers(g, state.Object, owners)...)
		// A write that began while KEDA was asking is seen through.
		in.Asked = in.Asked || w.cluster.Writes().Annotating
	}
	return in
}

// unsentTriggers stands in for the group's triggers that KEDA has not asked us about.
func unsentTriggers(g group, o *kube.ScaledObject, owners []*tracked) (unsent []policy.Trigger) {
	for slot, owner := range owners {
		if owner != nil || objectGroup(o.Triggers[slot].Observes) != g {
			continue
		}
		t := policy.Trigger{ID: -1 - slot, State: policy.Unread}
		if !slices.Contains(ourAddresses(o, owners), o.Triggers[slot].Scaler()) {
			t.State = policy.Elsewhere
		}
		unsent = append(unsent, t)
	}
	return unsent
}

func groupOf(t *tracked, state *kube.WorkloadState) group {
	sends := func(spec kube.Trigger) bool { return spec.Sends(t.metadata) }
	switch {
	case t.slot >= 0:
		return objectGroup(t.observes)
	case state.Job != nil && slices.ContainsFunc(state.Job.Triggers, sends):
		return ofJob
	case state.Object == nil:
		return objectGroup(t.observes)
	}
	return leftOver
}

func (w *workload) targetOf(g group, state *kube.WorkloadState) policy.Target {
	switch {
	case g == ofJob:
		return policy.Target{Job: true}
	case state.Err != nil:
		return state.Target
	case g == leftOver:
		return policy.Target{Unknown: "the ScaledObject of this name has no such trigger"}
	case g == observing:
		return w.plan(g).imagined.on(state.Target)
	}
	target := state.Target
	target.PatchError = text(w.cluster.Writes().Costs)
	return target
}

func (t *tracked) inputState(state *kube.WorkloadState, now time.Time) policy.TriggerState {
	switch err := t.failure(state); {
	case isStarting(err):
		return policy.Unread
	case err != nil:
		return policy.Failing
	case t.readingIsOverdue(now), t.reading.At.Before(t.workload.refreshBegan):
		return policy.Stale
	}
	return policy.Read
}

var (
	errUnread  = errors.New("the broker has not been read yet")
	errUnheard = errors.New("the workers have not had time to send a heartbeat yet")
)

// isStarting reports whether the broker or Kubernetes has yet to give its first answer.
func isStarting(err error) bool {
	return errors.Is(err, errUnread) || isPending(err)
}

// isPending reports whether an answer is only seconds away, and worth waiting for.
func isPending(err error) bool { return errors.Is(err, kube.ErrPending) || errors.Is(err, errUnheard) }

// failure returns why the trigger has no answer.
func (t *tracked) failure(state *kube.WorkloadState) error {
	if t.refused == nil && t.reading.At.IsZero() {
		return errUnread
	}
	if err := cmp.Or(t.refused, t.reading.Err, t.blockedBy(state)); err != nil {
		return err
	}
	// With no pods to look at, only its heartbeat shows that a worker exists.
	if state.Err != nil && t.mayHideWorkers() {
		return errUnheard
	}
	return nil
}

// mayHideWorkers reports whether the reading shows nothing at all, and is too early to be believed.
func (t *tracked) mayHideWorkers() bool {
	r := &t.reading
	return r.AsOf.IsZero() && len(r.Roster.All()) == 0 && !slices.ContainsFunc(r.Queues, hasJobs)
}

func hasJobs(q scalers.Queue) bool { return q.Waiting+q.Due+q.Running+q.Orphaned+q.Held > 0 }

// blockedBy returns why what Kubernetes has said so far is not enough to decide on.
func (t *tracked) blockedBy(state *kube.WorkloadState) error {
	switch {
	case errors.Is(state.Err, kube.ErrPending):
		return state.Err
	case t.settings.ScaleIn == trigger.IdleFirst && errors.Is(state.Err, kube.ErrNoAccess):
		return fmt.Errorf("scaleIn: idle-first marks pods, but %w. Grant it get, list, watch and patch on pods, "+
			"and list and watch on scaledobjects and deployments (the chart's rbac values do), or use scaleIn: auto", state.Err)
	}
	return nil
}

// announce logs a lasting change of reason or a new warning, and records it on the ScaledObject.
func (w *workload) announce(t *tracked, state *kube.WorkloadState, now time.Time) {
	event, due := t.log.update(t, now)
	if !due {
		event, due = t.log.newWarning(t, now)
	}
	if !due {
		return
	}
	w.engine.Log.Debug(event.Message, "namespace", w.namespace, "name", w.name, "reason", event.Reason)
	if t.slot >= 0 {
		w.engine.Cluster.Record(state.Object, event)
	}
}

// act hands the plan's writes to Kubernetes.
func (w *workload) act(plan *policy.Plan, state *kube.WorkloadState, owners []*tracked) {
	var changes []kube.Change
	for _, c := range plan.Actions.Marks {
		changes = append(changes, kube.Change{Pod: state.Pods[c.Pod], Want: c.Want})
	}
	w.cluster.Mark(changes)
	w.keepAwake(plan.Actions.Awake, state, owners)
}
