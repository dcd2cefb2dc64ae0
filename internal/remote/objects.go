package remote

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/busyhold/busyhold/internal/trigger"
)

// An Object is what a ScaledObject or a ScaledJob says about its replicas,
// with the defaults of KEDA and the HPA filled in.
type Object struct {
	Name string
	// Addresses are those of its busyhold triggers, and OtherTriggers the types of the rest.
	Addresses, OtherTriggers []string

	Min, Max int
	// Idle is how many replicas KEDA leaves while no trigger is active.
	Idle     int
	Cooldown time.Duration
	Up, Down Pace

	Paused bool
	// Trouble is KEDA's reason for calling it not ready.
	Trouble string
}

// A Pace is one direction of the HPA's behavior.
type Pace struct {
	Window time.Duration
	// Stepped means that it has policies of its own.
	Stepped, Disabled bool
	// Paused means that an annotation stops this direction alone.
	Paused bool
}

// Objects returns the ScaledObjects and ScaledJobs of a namespace, or those of one name.
func (c *Cluster) Objects(ctx context.Context, f Filter) ([]Object, error) {
	objects, err := c.read(ctx, "scaledobjects", f)
	if err != nil || (f.Name != "" && len(objects) > 0) {
		return objects, err
	}
	jobs, err := c.read(ctx, "scaledjobs", f)
	if len(objects) > 0 {
		err = nil // few have ScaledJobs, and fewer the right to read them
	}
	return append(objects, jobs...), err
}

func (c *Cluster) read(ctx context.Context, resource string, f Filter) ([]Object, error) {
	client := c.objects.Resource(schema.GroupVersionResource{Group: "keda.sh", Version: "v1alpha1", Resource: resource}).Namespace(f.Namespace)
	var items []unstructured.Unstructured
	var err error
	if f.Name == "" {
		var list *unstructured.UnstructuredList
		if list, err = client.List(ctx, metav1.ListOptions{}); err == nil {
			items = list.Items
		}
	} else {
		var item *unstructured.Unstructured
		if item, err = client.Get(ctx, f.Name, metav1.GetOptions{}); err == nil {
			items = append(items, *item)
		}
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("reading %s: %w", resource, err)
	}

	objects := make([]Object, len(items))
	for i, item := range items {
		var m manifest
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &m); err != nil {
			return nil, fmt.Errorf("reading %s %s: %w", item.GetKind(), item.GetName(), err)
		}
		objects[i] = m.object()
	}
	return objects, nil
}

type manifest struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Min      int  `json:"minReplicaCount"`
		Max      *int `json:"maxReplicaCount"`
		Idle     *int `json:"idleReplicaCount"`
		Cooldown *int `json:"cooldownPeriod"`
		Advanced struct {
			HPA struct {
				Behavior struct {
					Up   scalingRules `json:"scaleUp"`
					Down scalingRules `json:"scaleDown"`
				} `json:"behavior"`
			} `json:"horizontalPodAutoscalerConfig"`
		} `json:"advanced"`
		Triggers []struct {
			Type     string            `json:"type"`
			Metadata map[string]string `json:"metadata"`
		} `json:"triggers"`
	} `json:"spec"`
	Status struct {
		Conditions []struct {
			Type    string `json:"type"`
			Status  string `json:"status"`
			Message string `json:"message"`
		} `json:"conditions"`
	} `json:"status"`
}

type scalingRules struct {
	Window   *int       `json:"stabilizationWindowSeconds"`
	Select   string     `json:"selectPolicy"`
	Policies []struct{} `json:"policies"`
}

const (
	defaultMax        = 100
	defaultCooldown   = 300
	defaultDownWindow = 300
)

func (m *manifest) object() Object {
	spec, behavior := m.Spec, m.Spec.Advanced.HPA.Behavior
	o := Object{
		Name: m.Metadata.Name,
		Min:  spec.Min, Max: ptr.Deref(spec.Max, defaultMax), Idle: ptr.Deref(spec.Idle, spec.Min),
		Cooldown: time.Duration(ptr.Deref(spec.Cooldown, defaultCooldown)) * time.Second,
		Up:       behavior.Up.pace(0), Down: behavior.Down.pace(defaultDownWindow),
	}
	_, pinned := m.Metadata.Annotations["autoscaling.keda.sh/paused-replicas"]
	o.Paused, o.Up.Paused, o.Down.Paused = pinned || m.says("paused"), m.says("paused-scale-out"), m.says("paused-scale-in")

	for _, t := range spec.Triggers {
		if trigger.IsOurs(t.Type, t.Metadata) {
			o.Addresses = append(o.Addresses, t.Metadata["scalerAddress"])
		} else if !slices.Contains(o.OtherTriggers, t.Type) {
			o.OtherTriggers = append(o.OtherTriggers, t.Type)
		}
	}
	for _, c := range m.Status.Conditions {
		if c.Type == "Ready" && c.Status == string(metav1.ConditionFalse) {
			o.Trouble = trigger.Redact(c.Message)
		}
	}
	return o
}

func (m *manifest) says(annotation string) bool {
	set, _ := strconv.ParseBool(m.Metadata.Annotations["autoscaling.keda.sh/"+annotation])
	return set
}

func (r scalingRules) pace(defaultWindow int) Pace {
	window := time.Duration(ptr.Deref(r.Window, defaultWindow)) * time.Second
	return Pace{Window: window, Stepped: len(r.Policies) > 0, Disabled: r.Select == "Disabled"}
}
