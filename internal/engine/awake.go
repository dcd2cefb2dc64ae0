package engine

import (
	"slices"
	"time"

	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/marks"
	"github.com/busyhold/busyhold/internal/policy"
	"github.com/busyhold/busyhold/internal/status"
)

// askedWithin is how long after a call from KEDA this replica counts as the one that it asks.
const askedWithin = time.Second

// keepAwake hands the guard the change, if any, that the ScaledObject's
// keep-awake annotation needs. owners are in the order of the object's triggers.
func (w *workload) keepAwake(view kube.View, owners []*tracked, now time.Time) {
	if w.keeper == nil {
		return
	}
	w.object = view.Object
	if view.Object == nil {
		w.keeper.Withdraw()
		return
	}
	w.keeper.Set(view.Object.ObjectMeta, w.awakePatch(view, owners, now))
}

func (w *workload) awakePatch(view kube.View, owners []*tracked, now time.Time) marks.Patch {
	o := view.Object
	// Triggers at an address under which KEDA has never called us belong to another busyhold.
	var ourAddresses []string
	for i, t := range owners {
		if t != nil {
			ourAddresses = append(ourAddresses, o.Triggers[i].Scaler())
		}
	}
	if !o.CanSleep || len(ourAddresses) == 0 {
		return nil
	}
	owner := marks.AwakeOwner{Owner: o.Owner(), Scaler: ourAddresses[0]}
	if o.Awake.Ours && o.MayKeepAwake(o.Awake.Owner) {
		owner = o.Awake.Owner
	}
	if !slices.Contains(ourAddresses, owner.Scaler) {
		return nil
	}
	if w.engine.NoKeepAwake {
		return o.Awake.Clear()
	}

	// A write that began while KEDA was asking is seen through.
	in := policy.AwakeInput{Target: view.Target, MinReplicas: o.MinReplicas, Asked: w.keeper.Pending()}
	for i, t := range owners {
		switch {
		case t != nil:
			in.Triggers = append(in.Triggers, w.stateOf(t, now))
			pushing := t.decision.Active && len(t.streams) > 0
			in.Asked = in.Asked || pushing || now.Sub(t.askedAt) < askedWithin
		case slices.Contains(ourAddresses, o.Triggers[i].Scaler()):
			in.Triggers = append(in.Triggers, policy.TriggerUnread)
		}
	}
	switch policy.KeepAwake(in) {
	case policy.SetAwake:
		return o.Awake.Set(owner)
	case policy.ClearAwake:
		return o.Awake.Clear()
	case policy.LeaveAwake:
	}
	return nil
}

func (w *workload) stateOf(t *tracked, now time.Time) policy.TriggerState {
	switch {
	case t.starting():
		return policy.TriggerUnread
	case t.err != nil:
		return policy.TriggerFailing
	case t.decision.Active:
		return policy.TriggerActive
	case now.Sub(t.reading.At) > w.engine.PollInterval+overdue:
		return policy.TriggerUnread
	}
	return policy.TriggerInactive
}

// reportAwake says whether the workload is kept awake, and if it cannot be, why.
func (w *workload) reportAwake(r *status.Trigger) {
	o := w.object
	switch {
	case w.keeper == nil:
		r.NoKeepAwake = kube.ErrNoAccess.Error()
		return
	case o == nil:
		r.NoKeepAwake = "busyhold cannot see the ScaledObject"
		return
	case !o.CanSleep:
		return
	}
	r.KeptAwake = o.Awake.Ours
	fail := func(cause string) {
		r.FailedDefences = append(r.FailedDefences, status.FailedDefence{Name: status.KeepAwake, Cause: cause})
	}
	const mayGoToZero = "an outage longer than cooldownPeriod can scale the workload to zero under running jobs"
	switch err := w.keeper.Err(); {
	case err != nil && o.Awake.Ours:
		fail(err.Error() + "; until " + marks.ForceActivation + " is removed, the workload cannot scale to zero")
	case w.engine.NoKeepAwake:
		r.NoKeepAwake = "busyhold runs with --keep-awake=false"
	case err != nil:
		fail(err.Error() + "; " + mayGoToZero)
	case !o.Awake.Ours && !o.Awake.Foreign && !w.engine.Guard.MayPatchScaledObjects(w.namespace):
		fail("busyhold may not patch ScaledObjects, so " + mayGoToZero)
	}
}
