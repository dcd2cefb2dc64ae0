// Package guard is the only package that writes to Kubernetes: annotations on
// pods and ScaledObjects, and events.
package guard

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"

	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/kube/keda"
	"github.com/busyhold/busyhold/internal/kube/marks"
)

const writeTimeout = 10 * time.Second

// A Guard makes its writes in the background, so that none delays an answer to KEDA.
type Guard struct {
	pods, scaledObjects metadata.Getter
	events, reviews     dynamic.NamespaceableResourceInterface
	log                 *slog.Logger

	eventQueue chan *corev1.Event
	keepers    workqueue.TypedRateLimitingInterface[*Keeper]
	// denied has a key for each namespace in which busyhold may not patch ScaledObjects.
	denied sync.Map

	// ctx ends with Close, which waits for all that is running.
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// New returns a guard, which must be closed.
func New(config *rest.Config, log *slog.Logger) (*Guard, error) {
	// Each client has its own rate limit, so a burst of one kind of write does not delay the others.
	pods, podsErr := metadata.NewForConfig(config)
	scaledObjects, objectsErr := metadata.NewForConfig(config)
	others, othersErr := dynamic.NewForConfig(config)
	if err := cmp.Or(podsErr, objectsErr, othersErr); err != nil {
		return nil, fmt.Errorf("connecting to Kubernetes: %w", err)
	}

	g := &Guard{
		pods:          pods.Resource(corev1.SchemeGroupVersion.WithResource("pods")),
		scaledObjects: scaledObjects.Resource(keda.GroupVersion.WithResource("scaledobjects")),
		events:        others.Resource(corev1.SchemeGroupVersion.WithResource("events")),
		reviews:       others.Resource(schema.GroupVersionResource{Group: "authorization.k8s.io", Version: "v1", Resource: "selfsubjectaccessreviews"}),
		log:           log,
		eventQueue:    make(chan *corev1.Event, maxQueuedEvents),
		keepers:       workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[*Keeper](firstKeeperRetry, lastKeeperRetry)),
	}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.running.Go(g.sendEvents)
	for range keeperWorkers {
		g.running.Go(g.runKeepers)
	}
	return g, nil
}

// Close abandons the writes that are still waiting. Annotations stay, since
// another replica may rely on them, and they protect work while none is running.
func (g *Guard) Close() {
	g.cancel()
	g.keepers.ShutDown()
	g.running.Wait()
}

// patchAnnotations fails with a conflict if the object has changed since it was
// read. An object that has been deleted needs no patch, so that is no error.
func patchAnnotations(ctx context.Context, client metadata.Getter, object kube.Ref, annotations marks.Patch) error {
	if len(annotations) == 0 {
		return nil
	}
	var body struct {
		Metadata struct {
			ResourceVersion string      `json:"resourceVersion"`
			Annotations     marks.Patch `json:"annotations"`
		} `json:"metadata"`
	}
	body.Metadata.ResourceVersion, body.Metadata.Annotations = object.ResourceVersion, annotations
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	_, err = client.Namespace(object.Namespace).Patch(ctx, object.Name, types.MergePatchType, data, metav1.PatchOptions{FieldManager: "busyhold"})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
