package kube

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/busyhold/busyhold/internal/kube/keda"
	"github.com/busyhold/busyhold/internal/kube/marks"
)

// A ScaledObject is what busyhold keeps of a ScaledObject or a ScaledJob.
type ScaledObject struct {
	Ref
	// Triggers are its distinct busyhold triggers.
	Triggers []Trigger
	// CanSleep means that KEDA takes it below MinReplicas, or to zero, while no trigger is active.
	CanSleep                 bool
	MinReplicas, MaxReplicas int
	// ScaleInWindow is the HPA's stabilization window, and Cooldown KEDA's.
	ScaleInWindow, Cooldown time.Duration
	Awake                   marks.Awake

	target targetRef
	// container is envSourceContainerName.
	container string
	// dormant means paused or being deleted: KEDA will not ask about it.
	dormant bool
}

type targetRef struct {
	resource   schema.GroupVersionResource
	kind, name string
}

func trimScaledObject(full *keda.Object) *ScaledObject {
	kind := full.Spec.ScaleTargetRef.GroupVersionKind()
	resource := strings.ToLower(kind.Kind) + "s"
	if kind.Group != "apps" {
		resource = cmp.Or(full.Status.Target.Resource, resource)
	}

	return &ScaledObject{
		Ref:         RefOf(&full.ObjectMeta),
		Triggers:    ourTriggers(full.Spec.Triggers),
		CanSleep:    full.CanSleep(),
		MinReplicas: full.Spec.MinReplicaCount, MaxReplicas: full.MaxReplicas(),
		ScaleInWindow: full.ScaleInWindow(), Cooldown: full.Cooldown(),
		Awake:     marks.AwakeOf(full.Annotations),
		target:    targetRef{kind.GroupVersion().WithResource(resource), kind.Kind, full.Spec.ScaleTargetRef.Name},
		container: full.Spec.ScaleTargetRef.EnvSourceContainerName,
		dormant:   full.Paused() || full.DeletionTimestamp != nil,
	}
}

// Owner is the name under which the object's pods are marked.
func (o *ScaledObject) Owner() marks.Owner {
	return marks.Owner{ScaledObject: o.Name, Target: o.target.kind + "/" + o.target.name}
}

// isAskedAbout reports whether KEDA calls busyhold about the object.
func (o *ScaledObject) isAskedAbout() bool { return len(o.Triggers) > 0 && !o.dormant }

func (o *ScaledObject) marksPods() bool {
	return !o.dormant && slices.ContainsFunc(o.Triggers, func(t Trigger) bool { return !t.Observes })
}
