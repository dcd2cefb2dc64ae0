package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/kube/marks"
	"github.com/busyhold/busyhold/internal/policy"
	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/internal/status/prose"
	"github.com/busyhold/busyhold/scalers"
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
	case !o.MayKeepAwake(o.Awake.Owner):
		// A guard that was set for another target or scaler must not pass to this one.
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

// reportAwake says whether the workload is kept awake, or why busyhold does not try.
func (w *workload) reportAwake(r *status.Trigger) {
	r.KeptAwake = w.isKeptAwake()
	switch {
	case w.cluster == nil:
		r.NoKeepAwake = errNoKubernetes.Error()
	case w.object == nil:
		r.NoKeepAwake = "busyhold cannot see the ScaledObject"
	case w.engine.NoKeepAwake && w.object.CanSleep:
		r.NoKeepAwake = "busyhold runs with --keep-awake=false"
	}
}

func (w *workload) isKeptAwake() bool {
	return w.object != nil && w.object.CanSleep && w.object.Awake.Ours()
}

// failedWrites warns of the annotations that cannot be changed. Deletion costs are left to the policy, which holds every pod instead.
func (w *workload) failedWrites() (problems []scalers.Problem) {
	warn := func(format string, err error) {
		problems = append(problems, scalers.Problem{Kind: status.WriteFailed, Message: fmt.Sprintf(format, prose.Sentence(err.Error()))})
	}
	writes := w.cluster.Writes()
	switch {
	case writes.Annotations == nil:
	case w.isKeptAwake():
		warn("The workload cannot scale to zero until busyhold's annotations are removed from the ScaledObject: %s", writes.Annotations)
	default:
		warn("An outage can scale the workload to zero under running jobs, since the ScaledObject cannot be annotated: %s", writes.Annotations)
	}
	if writes.Pins != nil {
		warn(`A node can be removed under a long job, since its pod cannot be annotated: %s Allow that, or set protectNodes: "false".`, writes.Pins)
	}
	return problems
}
