// Package guard is the only package that writes to Kubernetes: marks on pods,
// and events on ScaledObjects.
package guard

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

const writeTimeout = 10 * time.Second

// A Guard makes its writes in the background, so that none delays an answer to KEDA.
type Guard struct {
	pods       metadata.Getter
	events     dynamic.NamespaceableResourceInterface
	log        *slog.Logger
	eventQueue chan *corev1.Event

	// ctx ends with Close, which waits for all that is running.
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// New returns a guard, which must be closed.
func New(config *rest.Config, log *slog.Logger) (*Guard, error) {
	// Two clients have two rate limits, so events never hold up marks.
	pods, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("connecting to Kubernetes: %w", err)
	}
	events, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("connecting to Kubernetes: %w", err)
	}

	g := &Guard{
		pods:       pods.Resource(corev1.SchemeGroupVersion.WithResource("pods")),
		events:     events.Resource(corev1.SchemeGroupVersion.WithResource("events")),
		log:        log,
		eventQueue: make(chan *corev1.Event, maxQueuedEvents),
	}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.running.Go(g.sendEvents)
	return g, nil
}

// Close abandons the writes that are still waiting. Marks stay, since another
// replica may be relying on them.
func (g *Guard) Close() {
	g.cancel()
	g.running.Wait()
}

// patch changes a pod's annotations, provided that it is still as it was read.
func (g *Guard) patch(ctx context.Context, pod metav1.ObjectMeta, annotations map[string]*string) error {
	if len(annotations) == 0 {
		return nil
	}
	var body struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion"`
			Annotations     map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	body.Metadata.ResourceVersion, body.Metadata.Annotations = pod.ResourceVersion, annotations
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	_, err = g.pods.Namespace(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, data, metav1.PatchOptions{FieldManager: "busyhold"})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("cannot patch pod %s: %w", pod.Name, err)
	}
	return nil
}

// pause waits for d, and reports whether the guard is still open.
func (g *Guard) pause(d time.Duration) bool {
	select {
	case <-g.ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
