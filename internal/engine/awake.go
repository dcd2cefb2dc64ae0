package engine

import (
	"slices"
	"time"

	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/kube/marks"
	"github.com/busyhold/busyhold/internal/policy"
	"github.com/busyhold/busyhold/internal/status"
)

// askedWithin is how long after a call from KEDA this replica counts as the one that it asks.
const askedWithin = time.Second

// keepAwake hands the guard the change, if any, that the ScaledObject's
// keep-awake annotation needs. owners are in the order of the object's triggers.
func (w *workload) keepAwake(action policy.AwakeAction, o *kube.ScaledObject, owners []*tracked) {
	w.object = o
	if o == nil {
		w.keeper.Withdraw()
		return
	}
	w.keeper.Set(o.Ref, w.awakePatch(action, o, owners))
}

// ourAddresses are those under which KEDA gets answers from us that scale
// the object. Triggers at any other belong to another busyhold.
func ourAddresses(o *kube.ScaledObject, owners []*tracked) []string {
	var addresses []string
	for slot, t := range owners {
		if t != nil && !t.observes {
			addresses = append(addresses, o.Triggers[slot].Scaler())
		}
	}
	return addresses
}

func (w *workload) awakePatch(action policy.AwakeAction, o *kube.ScaledObject, owners []*tracked) marks.Patch {
	addresses := ourAddresses(o, owners)
	if !o.CanSleep || len(addresses) == 0 {
		return nil
	}
	owner := marks.AwakeOwner{Owner: o.Owner(), Scaler: addresses[0]}
	if o.Awake.Ours && o.MayKeepAwake(o.Awake.Owner) {
		owner = o.Awake.Owner
	}
	switch {
	case !slices.Contains(addresses, owner.Scaler):
		return nil
	case w.engine.NoKeepAwake, action == policy.ClearAwake:
		return o.Awake.Clear()
	case action == policy.SetAwake:
		return o.Awake.Set(owner)
	}
	return nil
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
