package doctor

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/busyhold/busyhold/internal/keda"
)

// Objects is where an examination looks things up: [Manifests] or a [Cluster].
type Objects interface {
	// list returns the objects of a kind in the namespace of near.
	list(ctx context.Context, kind schema.GroupVersionKind, near *object) ([]*object, error)
	// get returns the object that near means by a name.
	get(ctx context.Context, kind schema.GroupVersionKind, name string, near *object) (*object, error)
}

var (
	// errAbsent is certain, whereas what is errNotGiven may well be in the cluster.
	errAbsent   = errors.New("does not exist")
	errNotGiven = errors.New("is not among the manifests")
)

var (
	apps = schema.GroupVersion{Group: "apps", Version: "v1"}
	core = schema.GroupVersion{Version: "v1"}

	scaledObjectKind = keda.GroupVersion.WithKind("ScaledObject")
	scaledJobKind    = keda.GroupVersion.WithKind("ScaledJob")
	authKind         = keda.GroupVersion.WithKind("TriggerAuthentication")
	clusterAuthKind  = keda.GroupVersion.WithKind("ClusterTriggerAuthentication")
	deploymentKind   = apps.WithKind("Deployment")
	statefulSetKind  = apps.WithKind("StatefulSet")
	secretKind       = core.WithKind("Secret")
	configMapKind    = core.WithKind("ConfigMap")
	limitRangeKind   = core.WithKind("LimitRange")
	hpaKind          = schema.GroupVersionKind{Group: "autoscaling", Version: "v2", Kind: "HorizontalPodAutoscaler"}
	budgetKind       = schema.GroupVersionKind{Group: "policy", Version: "v1", Kind: "PodDisruptionBudget"}

	kedaKinds = []string{scaledObjectKind.Kind, scaledJobKind.Kind, authKind.Kind, clusterAuthKind.Kind}
)

// An object is decoded only when a check needs it, so that a fault in an
// unrelated one does not get in the way.
type object struct {
	kind            schema.GroupKind
	namespace, name string
	file            string
	line            int
	json            []byte
	// decoded saves each ScaledObject from decoding all its neighbours again.
	decoded any
}

func (o *object) String() string {
	if o.namespace == "" {
		return o.kind.Kind + " " + o.name
	}
	return o.kind.Kind + " " + o.namespace + "/" + o.name
}

func (o *object) origin() string {
	if o.file == "" {
		return ""
	}
	return fmt.Sprintf("%s:%d", o.file, o.line)
}

// malformedError is an object that the API server would refuse.
type malformedError struct {
	object *object
	cause  error
}

func (e *malformedError) Error() string { return fmt.Sprintf("%s is malformed: %v", e.object, e.cause) }

func decode[T any](o *object) (*T, error) {
	if value, ok := o.decoded.(*T); ok {
		return value, nil
	}
	var value T
	if err := json.Unmarshal(o.json, &value); err != nil {
		return nil, &malformedError{o, err}
	}
	o.decoded = &value
	return &value, nil
}

func get[T any](ctx context.Context, e *exam, kind schema.GroupVersionKind, name string) (*T, error) {
	o, err := e.objects.get(ctx, kind, name, e.object)
	if err != nil {
		return nil, err
	}
	return decode[T](o)
}

// all returns the objects of a kind that are beside the one being examined,
// and reports what could not be checked for want of any.
func all[T any](ctx context.Context, e *exam, kind schema.GroupVersionKind, purpose string) (values []*T, complete bool) {
	objects, err := e.objects.list(ctx, kind, e.object)
	if err != nil {
		e.skip(purpose, err)
		return nil, false
	}
	for _, o := range objects {
		if value, err := decode[T](o); err != nil {
			e.skip(purpose, err)
		} else {
			values = append(values, value)
		}
	}
	return values, len(values) == len(objects)
}
