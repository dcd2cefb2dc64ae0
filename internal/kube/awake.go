package kube

import (
	"slices"

	"github.com/busyhold/busyhold/internal/kube/marks"
)

// Scaler is the address at which KEDA asks about the trigger.
func (t Trigger) Scaler() string { return t.metadata["scalerAddress"] }

// MayKeepAwake reports whether the object, as it is now, has a use for the
// keep-awake annotation of that owner. If not, no trigger would ever clear it.
func (o *ScaledObject) MayKeepAwake(owner marks.AwakeOwner) bool {
	usesScaler := slices.ContainsFunc(o.Triggers, func(t Trigger) bool { return !t.Observes && t.Scaler() == owner.Scaler })
	return o.CanSleep && !o.dormant && usesScaler && o.Owner() == owner.Owner
}

// AwakeInUse is [ScaledObject.MayKeepAwake] for the object of the given name.
func (c *Cluster) AwakeInUse(namespace, name string, owner marks.AwakeOwner) (bool, error) {
	s, err := c.scope(namespace)
	if err != nil {
		return false, err
	}
	o, ok := s.objects.get(namespace, name)
	return ok && o.MayKeepAwake(owner), nil
}

// OnUnusedAwake calls found with the namespace of each ScaledObject that is seen
// with keep-awake annotations that it has no use for. It must not block.
func (c *Cluster) OnUnusedAwake(found func(namespace string)) {
	unused := func(o *ScaledObject) bool {
		return o != nil && o.Awake.Recorded && (!o.Awake.Ours || !o.MayKeepAwake(o.Awake.Owner))
	}
	c.observeObjects(func(before, after *ScaledObject) {
		if unused(after) && !unused(before) {
			found(after.Namespace)
		}
	})
}
