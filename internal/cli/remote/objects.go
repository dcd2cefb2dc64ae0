package remote

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/busyhold/busyhold/internal/cli/manifest"
	"github.com/busyhold/busyhold/internal/kube/keda"
	"github.com/busyhold/busyhold/internal/kube/marks"
	"github.com/busyhold/busyhold/internal/trigger"
)

// An Object is what a ScaledObject or a ScaledJob says about its replicas,
// with the defaults of KEDA and the HPA filled in.
type Object struct {
	Name string
	// Addresses holds the scalerAddress of each busyhold trigger, and OtherTriggers the types of the rest.
	Addresses, OtherTriggers []string
	// Authentications holds the kind and name of each busyhold trigger's authenticationRef.
	Authentications []string

	Min, Max int
	// Idle is how many replicas KEDA leaves while no trigger is active.
	Idle     int
	Cooldown time.Duration
	Up, Down ScalingRules

	Paused bool
	// NotReady is the message of KEDA's Ready condition, if that is false.
	NotReady string
}

// Addresses returns each scalerAddress of the objects once.
func Addresses(objects []Object) []string {
	var addresses []string
	for _, o := range objects {
		addresses = append(addresses, o.Addresses...)
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// ScalingRules are one direction of the HPA's behavior.
type ScalingRules struct {
	// Window is the stabilization window.
	Window                time.Duration
	HasPolicies, Disabled bool
	// Paused means that an annotation stops this direction alone.
	Paused bool
}

// Objects returns the ScaledObjects and ScaledJobs of a namespace, or those of one name.
func (c *Cluster) Objects(ctx context.Context, f Filter) ([]Object, error) {
	objects, err := c.read(ctx, manifest.ScaledObjectKind, f)
	if err != nil || (f.Name != "" && len(objects) > 0) {
		return objects, err
	}
	jobs, err := c.read(ctx, manifest.ScaledJobKind, f)
	if len(objects) > 0 {
		err = nil // few have ScaledJobs, and fewer the right to read them
	}
	return append(objects, jobs...), err
}

func (c *Cluster) read(ctx context.Context, kind schema.GroupVersionKind, f Filter) ([]Object, error) {
	found, err := manifest.Find(ctx, c.Namespace(f.Namespace), kind, f.Name)
	if err != nil && !errors.Is(err, manifest.ErrNotFound) {
		return nil, err
	}
	objects := make([]Object, len(found))
	for i, o := range found {
		full, err := manifest.Decode[keda.Object](o)
		if err != nil {
			return nil, err
		}
		objects[i] = summarize(full)
	}
	return objects, nil
}

func summarize(full *keda.Object) Object {
	behavior := ptr.Deref(full.Spec.Advanced.HPA.Behavior, keda.Behavior{})
	notReady, _ := full.NotReady()
	// busyhold's own pause lasts only as long as the cooldown.
	usersPause := full.Says("paused-scale-in") && !marks.AwakeOf(full.Annotations).Paused
	o := Object{
		Name: full.Name,
		Min:  full.Spec.MinReplicaCount, Max: full.MaxReplicas(), Idle: full.IdleReplicas(), Cooldown: full.Cooldown(),
		Up:     scalingRules(behavior.ScaleUp, time.Duration(ptr.Deref(behavior.ScaleUp.WindowSeconds, 0))*time.Second, full.Says("paused-scale-out")),
		Down:   scalingRules(behavior.ScaleDown, full.ScaleInWindow(), usersPause),
		Paused: full.Paused(), NotReady: trigger.Redact(notReady.Message),
	}
	for _, t := range full.Spec.Triggers {
		if metadata := t.Metadata(); trigger.IsOurs(t.Type, metadata) {
			o.Addresses = append(o.Addresses, metadata["scalerAddress"])
			if t.AuthenticationRef != nil {
				o.Authentications = append(o.Authentications, t.AuthenticationRef.String())
			}
		} else if !slices.Contains(o.OtherTriggers, t.Type) {
			o.OtherTriggers = append(o.OtherTriggers, t.Type)
		}
	}
	return o
}

func scalingRules(r keda.Rules, window time.Duration, paused bool) ScalingRules {
	return ScalingRules{
		Window:      window,
		HasPolicies: len(r.Policies) > 0, Disabled: r.SelectPolicy == "Disabled", Paused: paused,
	}
}
