package kube

import (
	"context"
	"log/slog"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// A feed follows some objects, and knows when its copy cannot be trusted. It uses
// a bare reflector, because an informer has three more goroutines, and every
// workload that is awake has a feed.
type feed[T stored] struct {
	store[T]
	failure atomic.Pointer[error]
	stop    context.CancelFunc
	log     *slog.Logger
}

// startFeed decodes each object as a Full, and stores what trim makes of it.
func startFeed[Full any, T stored](c *Cluster, resource schema.GroupVersionResource, namespace, selector string, trim func(*Full) T) *feed[T] {
	client := c.client.Resource(resource).Namespace(namespace)
	f := &feed[T]{store: store[T]{trim: decoding(trim)}, log: c.log}
	reflector := cache.NewReflector(&cache.ListWatch{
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
			if err == nil || options.SendInitialEvents == nil || f.hasListed() {
				f.report(ctx, err)
			}
			return w, err
		},
	}, &unstructured.Unstructured{}, &f.store, 0)
	f.stop = c.spawn(reflector.RunWithContext)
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
	if !f.hasListed() {
		return ErrPending
	}
	return nil
}
