package kube

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// A feed is an informer that keeps only a trimmed T of each object, and that
// knows when its copy cannot be trusted.
type feed[T metav1.Object] struct {
	informer cache.SharedIndexInformer
	failure  atomic.Pointer[error]
	stop     context.CancelFunc
	log      *slog.Logger
}

// startFeed decodes each object as a Full, and stores what trim makes of it.
func startFeed[Full any, T metav1.Object](c *Cluster, resource schema.GroupVersionResource, namespace, selector string, trim func(*Full) T) *feed[T] {
	client := c.client.Resource(resource).Namespace(namespace)
	f := &feed[T]{log: c.log}
	f.informer = cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = selector
			list, err := client.List(ctx, options)
			f.report(ctx, err)
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = selector
			w, err := client.Watch(ctx, options)
			// If a streamed list fails, a plain one follows and has the last word.
			if err == nil || options.SendInitialEvents == nil || f.informer.HasSynced() {
				f.report(ctx, err)
			}
			return w, err
		},
	}, &unstructured.Unstructured{}, 0, cache.Indexers{})

	// Both fail only on an informer that has started.
	_ = f.informer.SetWatchErrorHandlerWithContext(func(context.Context, *cache.Reflector, error) {})
	_ = f.informer.SetTransform(func(object any) (any, error) {
		raw, ok := object.(*unstructured.Unstructured)
		if !ok {
			return object, nil
		}
		var full Full
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, &full); err != nil {
			return nil, fmt.Errorf("%s %s/%s: %w", raw.GetKind(), raw.GetNamespace(), raw.GetName(), err)
		}
		return trim(&full), nil
	})
	f.stop = c.spawn(f.informer.RunWithContext)
	return f
}

func (f *feed[T]) report(ctx context.Context, err error) {
	if err == nil {
		f.failure.Store(nil)
	} else if f.failure.Swap(&err) == nil && ctx.Err() == nil {
		f.log.Warn("cannot watch Kubernetes", "err", err)
	}
}

// err returns why the feed cannot be trusted, which is [ErrPending] until its first answer.
func (f *feed[T]) err() error {
	if err := f.failure.Load(); err != nil {
		return *err
	}
	if !f.informer.HasSynced() {
		return ErrPending
	}
	return nil
}

func (f *feed[T]) get(namespace, name string) (T, bool) {
	object, _, _ := f.informer.GetStore().GetByKey(namespace + "/" + name)
	trimmed, ok := object.(T)
	return trimmed, ok
}

func (f *feed[T]) list() []T {
	objects := f.informer.GetStore().List()
	all := make([]T, 0, len(objects))
	for _, object := range objects {
		if trimmed, ok := object.(T); ok {
			all = append(all, trimmed)
		}
	}
	return all
}

// identity keeps the part of an object's metadata that a cache and a patch need.
func identity(m metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, UID: m.UID, ResourceVersion: m.ResourceVersion}
}
