package kube

import (
	"fmt"
	"slices"

	"k8s.io/client-go/tools/cache"

	"github.com/busyhold/busyhold/internal/marks"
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
func (c *Cluster) OnUnusedAwake(found func(namespace string)) error {
	unused := func(object any) bool {
		o, ok := object.(*ScaledObject)
		return ok && o.Awake.Recorded && (!o.Awake.Ours || !o.MayKeepAwake(o.Awake.Owner))
	}
	handler := cache.FilteringResourceEventHandler{FilterFunc: unused, Handler: cache.ResourceEventHandlerFuncs{
		AddFunc: func(o any) { found(o.(*ScaledObject).Namespace) },
	}}
	for _, s := range c.scopes {
		if _, err := s.objects.informer.AddEventHandler(handler); err != nil {
			return fmt.Errorf("watching ScaledObjects: %w", err)
		}
	}
	return nil
}
