package guard

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/kube/keda"
)

const (
	maxQueuedEvents = 1024
	maxEventMessage = 1024
)

// An Event is a Kubernetes event on a ScaledObject.
type Event struct {
	Reason, Message string
	Warning         bool
}

// Record adds an event to a ScaledObject, unless too many are waiting already.
func (g *Guard) Record(o *kube.ScaledObject, e Event) {
	now := metav1.Now()
	event := &corev1.Event{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Event"},
		ObjectMeta: metav1.ObjectMeta{Namespace: o.Namespace, GenerateName: o.Name + "-"},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: keda.GroupVersion.String(), Kind: "ScaledObject", Namespace: o.Namespace, Name: o.Name, UID: o.UID,
		},
		Type: corev1.EventTypeNormal, Reason: e.Reason,
		Message: strings.ToValidUTF8(e.Message[:min(len(e.Message), maxEventMessage)], ""),
		Source:  corev1.EventSource{Component: "busyhold"},
		Count:   1, FirstTimestamp: now, LastTimestamp: now,
	}
	if e.Warning {
		event.Type = corev1.EventTypeWarning
	}
	select {
	case g.eventQueue <- event:
	default:
	}
}

func (g *Guard) sendEvents() {
	failing := false
	for {
		select {
		case <-g.ctx.Done():
			return
		case event := <-g.eventQueue:
			err := g.sendEvent(event)
			if err != nil && !failing && g.ctx.Err() == nil {
				g.log.Warn("cannot record an event", "namespace", event.Namespace, "err", err)
			}
			failing = err != nil
		}
	}
}

func (g *Guard) sendEvent(event *corev1.Event) error {
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(event)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(g.ctx, writeTimeout)
	defer cancel()
	_, err = g.events.Namespace(event.Namespace).Create(ctx, &unstructured.Unstructured{Object: object}, metav1.CreateOptions{})
	return err
}
