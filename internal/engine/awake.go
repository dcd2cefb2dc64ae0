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

// keepAwake asks for the change, if any, that the ScaledObject's keep-awake
// annotations need. owners are in the order of the object's triggers.
func (w *workload) keepAwake(action policy.AwakeAction, state *kube.WorkloadState, owners []*tracked) {
	if w.object = state.Object; w.object != nil {
		w.cluster.Annotate(w.awakePatch(w.sleep.Next(time.Now(), action, sleepOf(state)), w.object, owners))
	}
}

func sleepOf(state *kube.WorkloadState) policy.Sleep {
	o := state.Object
	s := policy.Sleep{
		Surplus: state.Target.Replicas - max(1, o.MinReplicas), OtherTriggerActive: o.OtherTriggerActive,
		Cooldown: o.Cooldown, CooldownEnds: o.CooldownEnds, ScaleInWindow: o.ScaleInWindow,
	}
	switch {
	case o.Awake.Forced:
		s.Guard = policy.ForceActivation
	case o.Awake.Paused:
		s.Guard = policy.PauseScaleIn
	}
	return s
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

func (w *workload) awakePatch(want policy.Guard, o *kube.ScaledObject, owners []*tracked) marks.Patch {
	addresses := ourAddresses(o, owners)
	if !o.CanSleep || len(addresses) == 0 {
		return nil
	}
	owner := marks.AwakeOwner{Owner: o.Owner(), Scaler: addresses[0]}
	if o.Awake.Ours() && o.MayKeepAwake(o.Awake.Owner) {
		owner = o.Awake.Owner
	}
	switch {
	case !slices.Contains(addresses, owner.Scaler):
		return nil
	case w.engine.NoKeepAwake, want == policy.NoGuard:
		return o.Awake.Clear()
	case want == policy.PauseScaleIn:
		return o.Awake.Pause(owner)
	}
	return o.Awake.Force(owner)
}

// reportAwake says whether the workload is kept awake and its nodes are pinned, and if not, why.
func (w *workload) reportAwake(r *status.Trigger) {
	o, writes := w.object, w.cluster.Writes()
	fail := func(name string, err error, consequence string) {
		r.FailedDefences = append(r.FailedDefences, status.FailedDefence{Name: name, Cause: err.Error() + "; " + consequence})
	}
	if writes.Pins != nil {
		fail(status.PinNodes, writes.Pins, `a node can be removed under a long job. Allow the pin, or set protectNodes: "false"`)
	}
	r.KeptAwake = o != nil && o.CanSleep && o.Awake.Ours()
	switch {
	case w.cluster == nil:
		r.NoKeepAwake = kube.ErrNoAccess.Error()
	case o == nil:
		r.NoKeepAwake = "busyhold cannot see the ScaledObject"
	case writes.Annotations != nil && r.KeptAwake:
		fail(status.KeepAwake, writes.Annotations, "until busyhold's annotations are removed, the workload cannot scale to zero")
	case w.engine.NoKeepAwake && o.CanSleep:
		r.NoKeepAwake = "busyhold runs with --keep-awake=false"
	case writes.Annotations != nil:
		fail(status.KeepAwake, writes.Annotations, "an outage longer than cooldownPeriod can scale the workload to zero under running jobs")
	}
}
