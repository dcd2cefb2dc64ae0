// Package kube reads ScaledObjects, their targets and their pods from
// Kubernetes. It never writes.
package kube

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/busyhold/busyhold/internal/kube/keda"
	"github.com/busyhold/busyhold/internal/kube/marks"
)

// A watch that is cut off stays quiet for most of a minute, so the API server
// is also asked outright.
const (
	probeEvery   = 5 * time.Second
	probeTimeout = 5 * time.Second
)

var (
	// ErrPending means that Kubernetes has been asked, and has not answered yet.
	ErrPending = errors.New("still reading the workload from Kubernetes")
	// ErrNoAccess is wrapped by the errors that only more rights can cure.
	ErrNoAccess = errors.New("busyhold has no access to Kubernetes")
)

// A Cluster holds the watches on one API server.
type Cluster struct {
	client dynamic.Interface
	log    *slog.Logger
	// scopes is keyed by namespace, or has the one key "" for all of them.
	scopes map[string]scope
	away   atomic.Pointer[error]

	// ctx ends with Close, which waits for all that is running.
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	scales map[scaleFeedKey]*scaleFeed
}

type scope struct{ objects, jobs *feed[*ScaledObject] }

// Connect starts to watch the ScaledObjects in the given namespaces, or in all
// if there are none. Targets and pods are watched only while a [Workload] is open.
func Connect(config *rest.Config, namespaces []string, log *slog.Logger) (*Cluster, error) {
	config = dynamic.ConfigFor(config)
	config.GroupVersion = &schema.GroupVersion{}
	// Reads are paced by scalePoll, and one that queued would repeat an old count.
	config.QPS = -1
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("connecting to Kubernetes: %w", err)
	}

	c := &Cluster{client: dynamic.New(client), log: log, scopes: map[string]scope{}, scales: map[scaleFeedKey]*scaleFeed{}}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	for _, namespace := range Scopes(namespaces) {
		watch := func(resource string) *feed[*ScaledObject] {
			return startFeed(c, keda.GroupVersion.WithResource(resource), namespace, "", trimScaledObject)
		}
		c.scopes[namespace] = scope{objects: watch("scaledobjects"), jobs: watch("scaledjobs")}
	}
	c.spawn(func(ctx context.Context) {
		wait.UntilWithContext(ctx, func(ctx context.Context) { c.probe(ctx, client) }, probeEvery)
	})
	return c, nil
}

// Scopes returns the namespaces to list in: those given, or the one that stands for all.
func Scopes(namespaces []string) []string {
	if len(namespaces) == 0 {
		return []string{metav1.NamespaceAll}
	}
	return namespaces
}

// Close ends every watch.
func (c *Cluster) Close() {
	c.cancel()
	c.running.Wait()
}

// spawn runs a function until stop is called, or the cluster is closed.
func (c *Cluster) spawn(run func(context.Context)) (stop context.CancelFunc) {
	ctx, stop := context.WithCancel(c.ctx)
	c.running.Go(func() { run(ctx) })
	return stop
}

func (c *Cluster) probe(ctx context.Context, client rest.Interface) {
	err := client.Get().AbsPath("/version").Timeout(probeTimeout).MaxRetries(0).Do(ctx).Error()
	if err == nil || apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		c.away.Store(nil)
		return
	}
	err = fmt.Errorf("the API server is out of reach: %w", err)
	if c.away.Swap(&err) == nil && ctx.Err() == nil {
		c.log.Warn("falling back to hold", "err", err)
	}
}

// scope returns the watches that cover a namespace, if they can be trusted.
func (c *Cluster) scope(namespace string) (scope, error) {
	s, ok := c.scopes[metav1.NamespaceAll]
	if !ok {
		s, ok = c.scopes[namespace]
	}
	if !ok {
		return s, fmt.Errorf("%w in namespace %q", ErrNoAccess, namespace)
	}
	if err := c.away.Load(); err != nil {
		return s, *err
	}
	return s, s.objects.err()
}

// InUse reports whether the owner of some marks still has a use for them.
func (c *Cluster) InUse(namespace string, owner marks.Owner) (bool, error) {
	s, err := c.scope(namespace)
	if err != nil {
		return false, err
	}
	o, ok := s.objects.get(namespace, owner.ScaledObject)
	return ok && o.marksPods() && o.Owner() == owner, nil
}

// OnRelease calls released with the namespace of each ScaledObject that stops
// having a use for its marks. It must not block.
func (c *Cluster) OnRelease(released func(namespace string)) {
	c.observeObjects(func(before, after *ScaledObject) {
		marked := before != nil && before.marksPods()
		if marked && (after == nil || !after.marksPods() || after.Owner() != before.Owner()) {
			released(before.Namespace)
		}
	})
}

func (c *Cluster) observeObjects(changed func(before, after *ScaledObject)) {
	for _, s := range c.scopes {
		s.objects.observe(changed)
	}
}
