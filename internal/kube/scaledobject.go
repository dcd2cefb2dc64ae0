package kube

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/busyhold/busyhold/internal/marks"
	"github.com/busyhold/busyhold/internal/trigger"
)

// kedaObject is the part of a ScaledObject or a ScaledJob that is read.
type kedaObject struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		ScaleTargetRef struct {
			APIVersion string `json:"apiVersion"`
			Kind       string `json:"kind"`
			Name       string `json:"name"`
		} `json:"scaleTargetRef"`
		Triggers []struct {
			Type     string            `json:"type"`
			Metadata map[string]string `json:"metadata"`
		} `json:"triggers"`
	} `json:"spec"`
	Status struct {
		Resolved struct {
			Resource string `json:"resource"`
		} `json:"scaleTargetGVKR"`
	} `json:"status"`
}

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

func trimScaledObject(full *kedaObject) *ScaledObject {
	paused, _ := strconv.ParseBool(full.Metadata.Annotations["autoscaling.keda.sh/paused"])
	_, pinned := full.Metadata.Annotations["autoscaling.keda.sh/paused-replicas"]
	ref := full.Spec.ScaleTargetRef
	kind := cmp.Or(ref.Kind, "Deployment")
	groupVersion, _ := schema.ParseGroupVersion(cmp.Or(ref.APIVersion, "apps/v1"))
	resource := strings.ToLower(kind) + "s"
	if groupVersion.Group != "apps" {
		resource = cmp.Or(full.Status.Resolved.Resource, resource)
	}

	o := &ScaledObject{
		ObjectMeta: identity(full.Metadata),
		target:     targetRef{groupVersion.WithResource(resource), kind, ref.Name},
		dormant:    paused || pinned || full.Metadata.DeletionTimestamp != nil,
	}
	for i, t := range full.Spec.Triggers {
		repeats := slices.ContainsFunc(o.Triggers, func(other Trigger) bool { return maps.Equal(other.metadata, t.Metadata) })
		if trigger.IsOurs(t.Type, t.Metadata) && !repeats {
			o.Triggers = append(o.Triggers, Trigger{Index: i, metadata: t.Metadata})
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
		if !strings.HasSuffix(key, "FromEnv") && (!sent || got != want) {
			return false
		}
	}
	return shared == len(metadata)
}
