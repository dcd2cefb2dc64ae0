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
	// CooldownEnds and OtherTriggerActive are as of KEDA's last poll.
	CooldownEnds       time.Time
	OtherTriggerActive bool
	Awake              marks.Awake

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

func (classify Classifier) trim(full *keda.Object) *ScaledObject {
	kind := full.Spec.ScaleTargetRef.GroupVersionKind()
	resource := strings.ToLower(kind.Kind) + "s"
	if kind.Group != "apps" {
		resource = cmp.Or(full.Status.Target.Resource, resource)
	}

	triggers, otherIsActive := classify.triggers(full)
	return &ScaledObject{
		Ref:         RefOf(&full.ObjectMeta),
		Triggers:    triggers,
		CanSleep:    full.CanSleep(),
		MinReplicas: full.Spec.MinReplicaCount, MaxReplicas: full.MaxReplicas(),
		ScaleInWindow: full.ScaleInWindow(), Cooldown: full.Cooldown(),
		CooldownEnds: full.CooldownEnds(), OtherTriggerActive: otherIsActive,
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
// This and the following are false of nil, which stands for an object that does not exist.
func (o *ScaledObject) isAskedAbout() bool { return o != nil && len(o.Triggers) > 0 && !o.dormant }

func (o *ScaledObject) marksPods() bool {
	return o.isAskedAbout() && slices.ContainsFunc(o.Triggers, func(t Trigger) bool { return !t.Observes })
}

func (o *ScaledObject) usesMarksOf(owner marks.Owner) bool {
	return o.marksPods() && o.Owner() == owner
}

// MayKeepAwake reports whether the object, as it is now, has a use for the
// keep-awake annotations of that owner. If not, no trigger would ever clear them.
func (o *ScaledObject) MayKeepAwake(owner marks.AwakeOwner) bool {
	asksScaler := func(t Trigger) bool { return !t.Observes && t.Scaler() == owner.Scaler }
	return o.usesMarksOf(owner.Owner) && o.CanSleep && slices.ContainsFunc(o.Triggers, asksScaler)
}

func (o *ScaledObject) hasUnusedAwake() bool {
	if o == nil || len(o.Awake.Clear()) == 0 {
		return false
	}
	return !o.Awake.Ours() || !o.MayKeepAwake(o.Awake.Owner)
}
