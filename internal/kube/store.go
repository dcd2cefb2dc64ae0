package kube

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// A Ref is the part of an object's metadata that a cache and a patch need.
type Ref struct {
	types.NamespacedName
	UID             types.UID
	ResourceVersion string
}

// RefOf returns the reference to an object as it is now.
func RefOf(m *metav1.ObjectMeta) Ref {
	return Ref{types.NamespacedName{Namespace: m.Namespace, Name: m.Name}, m.UID, m.ResourceVersion}
}

func (r Ref) key() types.NamespacedName { return r.NamespacedName }

// A stored object is what busyhold keeps of one. It is a pointer to a struct with a [Ref].
type stored interface{ key() types.NamespacedName }

// A store is the [cache.TransformingStore] of a feed. It keeps only a T of each object.
type store[T stored] struct {
	trim func(*unstructured.Unstructured) (T, error)

	mu sync.Mutex
	// objects is nil until the first list has arrived.
	objects   map[types.NamespacedName]T
	observers []func(before, after T)
}

// The reflector finds Transformer by a type assertion, and would silently do without it.
var _ cache.TransformingStore = (*store[*Pod])(nil)

// decoding returns a function that decodes an object as a Full, and trims that.
func decoding[Full, T any](trim func(*Full) T) func(*unstructured.Unstructured) (T, error) {
	return func(raw *unstructured.Unstructured) (none T, err error) {
		var full Full
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, &full); err != nil {
			return none, fmt.Errorf("%s %s/%s: %w", raw.GetKind(), raw.GetNamespace(), raw.GetName(), err)
		}
		return trim(&full), nil
	}
}

func (s *store[T]) hasListed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.objects != nil
}

func (s *store[T]) get(namespace, name string) (T, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	object, ok := s.objects[types.NamespacedName{Namespace: namespace, Name: name}]
	return object, ok
}

func (s *store[T]) list() []T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.AppendSeq(make([]T, 0, len(s.objects)), maps.Values(s.objects))
}

// observe calls changed for each object that there is, and then for each change.
// An object that did not exist, or no longer does, is nil. changed must not block or use the store.
func (s *store[T]) observe(changed func(before, after T)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.observers = append(s.observers, changed)
	var none T
	for _, object := range s.objects {
		changed(none, object)
	}
}

func (s *store[T]) notify(before, after T) {
	for _, changed := range s.observers {
		changed(before, after)
	}
}

func (s *store[T]) convert(object any) (T, error) {
	if raw, ok := object.(*unstructured.Unstructured); ok {
		return s.trim(raw)
	}
	return object.(T), nil
}

// Transformer trims the objects of a streamed list as they arrive.
func (s *store[T]) Transformer() cache.TransformFunc {
	return func(object any) (any, error) { return s.convert(object) }
}

func (s *store[T]) Add(object any) error { return s.Update(object) }

func (s *store[T]) Update(object any) error {
	after, err := s.convert(object)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.notify(s.objects[after.key()], after)
	s.objects[after.key()] = after
	return nil
}

func (s *store[T]) Delete(object any) error {
	last, err := s.convert(object)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var none T
	s.notify(s.objects[last.key()], none)
	delete(s.objects, last.key())
	return nil
}

func (s *store[T]) Replace(list []any, _ string) error {
	listed := make(map[types.NamespacedName]T, len(list))
	for _, object := range list {
		after, err := s.convert(object)
		if err != nil {
			return err
		}
		listed[after.key()] = after
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, before := range s.objects {
		s.notify(before, listed[key])
	}
	for key, after := range listed {
		if before, known := s.objects[key]; !known {
			s.notify(before, after)
		}
	}
	s.objects = listed
	return nil
}

func (s *store[T]) Resync() error { return nil }
