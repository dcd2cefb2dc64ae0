package manifest

import (
	"context"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

// Cluster reads one namespace of a live cluster, and writes nothing.
type Cluster struct {
	client    dynamic.Interface
	namespace string
	lists     map[schema.GroupVersionKind]func() ([]*Object, error)
}

// NewCluster returns the objects of a namespace.
func NewCluster(client dynamic.Interface, namespace string) *Cluster {
	return &Cluster{client: client, namespace: namespace, lists: map[schema.GroupVersionKind]func() ([]*Object, error){}}
}

// List implements [Store]. It asks the API server once for each kind.
func (c *Cluster) List(ctx context.Context, kind schema.GroupVersionKind, _ *Object) ([]*Object, error) {
	if c.lists[kind] == nil {
		c.lists[kind] = sync.OnceValues(func() ([]*Object, error) { return c.fetch(ctx, kind) })
	}
	return c.lists[kind]()
}

func (c *Cluster) fetch(ctx context.Context, kind schema.GroupVersionKind) ([]*Object, error) {
	resource, name := c.resource(kind)
	items, err := resource.List(ctx, metav1.ListOptions{})
	switch {
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("%w list %s in namespace %s", ErrForbidden, name, c.namespace)
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("the resource %s %w in this cluster", name, ErrNotFound)
	case err != nil:
		return nil, fmt.Errorf("listing %s: %w", name, err)
	}
	objects := make([]*Object, len(items.Items))
	for i := range items.Items {
		if objects[i], err = liveObject(kind, &items.Items[i]); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// Get implements [Store].
func (c *Cluster) Get(ctx context.Context, kind schema.GroupVersionKind, name string, _ *Object) (*Object, error) {
	resource, resourceName := c.resource(kind)
	item, err := resource.Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("%w get %s/%s", ErrForbidden, resourceName, name)
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("%s %s %w", kind.Kind, name, ErrNotFound)
	case err != nil:
		return nil, fmt.Errorf("getting %s/%s: %w", resourceName, name, err)
	}
	return liveObject(kind, item)
}

// resource derives the plural from the kind, which saves discovery, and is
// right for every kind read here and the scale targets in common use.
func (c *Cluster) resource(kind schema.GroupVersionKind) (dynamic.ResourceInterface, schema.GroupResource) {
	plural, _ := meta.UnsafeGuessKindToResource(kind)
	if kind == ClusterAuthKind {
		return c.client.Resource(plural), plural.GroupResource()
	}
	return c.client.Resource(plural).Namespace(c.namespace), plural.GroupResource()
}

func liveObject(kind schema.GroupVersionKind, item *unstructured.Unstructured) (*Object, error) {
	data, err := item.MarshalJSON()
	return &Object{Kind: kind.GroupKind(), version: kind.Version, Namespace: item.GetNamespace(), Name: item.GetName(), JSON: data}, err
}
