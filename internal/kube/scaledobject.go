package kube

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/busyhold/busyhold/internal/keda"
	"github.com/busyhold/busyhold/internal/marks"
	"github.com/busyhold/busyhold/internal/trigger"
)

// A ScaledObject is what busyhold keeps of a ScaledObject or a ScaledJob.
type ScaledObject struct {
	metav1.ObjectMeta
	// Triggers are its distinct busyhold triggers.
	Triggers []Trigger

	target targetRef
	// dormant means paused or being deleted: KEDA will not ask about it.
	dormant bool
}

// A Trigger is a busyhold trigger as the manifest has it.
type Trigger struct {
	// Index is its position among all of the object's triggers.
	Index    int
	metadata map[string]string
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

	o := &ScaledObject{
		ObjectMeta: identity(full.ObjectMeta),
		target:     targetRef{kind.GroupVersion().WithResource(resource), kind.Kind, full.Spec.ScaleTargetRef.Name},
		dormant:    full.Paused() || full.DeletionTimestamp != nil,
	}
	for i, t := range full.Spec.Triggers {
		metadata := t.Metadata()
		repeats := slices.ContainsFunc(o.Triggers, func(other Trigger) bool { return maps.Equal(other.metadata, metadata) })
		if trigger.IsOurs(t.Type, metadata) && !repeats {
			o.Triggers = append(o.Triggers, Trigger{Index: i, metadata: metadata})
		}
	}
	return o
}

// Owner is the name under which the object's pods are marked.
func (o *ScaledObject) Owner() marks.Owner {
	return marks.Owner{ScaledObject: o.Name, Target: o.target.kind + "/" + o.target.name}
}

func (o *ScaledObject) marksPods() bool { return len(o.Triggers) > 0 && !o.dormant }

// Sends reports whether KEDA would send this metadata for the trigger. It
// replaces the value of a FromEnv key, or drops the key.
func (t Trigger) Sends(metadata map[string]string) bool {
	shared := 0
	for key, want := range t.metadata {
		got, sent := metadata[key]
		if sent {
			shared++
		}
		if !strings.HasSuffix(key, trigger.EnvSuffix) && (!sent || got != want) {
			return false
		}
	}
	return shared == len(metadata)
}
