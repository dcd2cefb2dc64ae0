package guard

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/busyhold/busyhold/internal/kube/keda"
)

const reviewRightsEvery = time.Minute

// MayPatchScaledObjects is false if the API server last said that busyhold lacks
// that right. Asking it shows the lack before a workload needs to be kept awake.
func (g *Guard) MayPatchScaledObjects(namespace string) bool {
	_, deniedHere := g.denied.Load(namespace)
	_, deniedEverywhere := g.denied.Load(metav1.NamespaceAll)
	return !deniedHere && !deniedEverywhere
}

func (g *Guard) reviewRights(ctx context.Context, namespace string) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	review, err := g.reviews.Create(ctx, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview",
		"spec": map[string]any{"resourceAttributes": map[string]any{
			"namespace": namespace, "verb": "patch", "group": keda.GroupVersion.Group, "resource": "scaledobjects",
		}},
	}}, metav1.CreateOptions{})
	if err != nil {
		return // the last answer stands
	}
	if allowed, _, _ := unstructured.NestedBool(review.Object, "status", "allowed"); allowed {
		g.denied.Delete(namespace)
	} else {
		g.denied.Store(namespace, true)
	}
}
