package setup

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/busyhold/busyhold/internal/cli/manifest"
	"github.com/busyhold/busyhold/internal/cli/yamledit"
	"github.com/busyhold/busyhold/internal/kube/marks"
	"github.com/busyhold/busyhold/internal/status/prose"
)

// An Object is a manifest that is being rewritten.
type Object struct {
	*yamledit.Document

	name string
	// before is how it printed before any change, and is empty for a new one.
	before string
	meta   metav1.ObjectMeta
}

func openObject(o *manifest.Object) (*Object, error) {
	doc, err := o.Edit()
	if err != nil {
		return nil, err
	}
	var head struct{ Metadata metav1.ObjectMeta }
	if err := json.Unmarshal(o.JSON, &head); err != nil {
		return nil, err
	}
	out := &Object{Document: doc, name: o.String(), meta: head.Metadata}
	if out.isLive() {
		out.removeServersFields()
	}
	out.before = doc.String()
	return out, nil
}

// isLive is also true of what kubectl get has saved to a file.
func (o *Object) isLive() bool { return o.meta.UID != "" || o.meta.ResourceVersion != "" }

// removeServersFields leaves what a person would have written. Were the rest
// applied, it would be stale at once, or be taken for the user's own.
func (o *Object) removeServersFields() {
	o.Delete("status")
	meta := o.Get("metadata")
	meta.Delete("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink")
	if slices.Equal(o.meta.Finalizers, []string{"finalizer.keda.sh"}) {
		meta.Delete("finalizers")
	}
	annotations := meta.Get("annotations")
	annotations.Delete(corev1.LastAppliedConfigAnnotation, "deployment.kubernetes.io/revision")
	for key := range marks.AwakeOf(o.meta.Annotations).Clear() {
		annotations.Delete(key)
	}
	if len(annotations.Keys()) == 0 {
		meta.Delete("annotations")
	}
	if !o.replicasWereApplied() {
		o.Get("spec").Delete("replicas")
	}
}

// replicasWereApplied reports whether kubectl apply would take the field's absence for an order to reset it to 1.
func (o *Object) replicasWereApplied() bool {
	var applied struct{ Spec struct{ Replicas *int } }
	_ = json.Unmarshal([]byte(o.meta.Annotations[corev1.LastAppliedConfigAnnotation]), &applied) // there may be none
	return applied.Spec.Replicas != nil || slices.ContainsFunc(o.meta.ManagedFields, func(m metav1.ManagedFieldsEntry) bool {
		isKubectls := m.Manager == "kubectl" && m.Operation == metav1.ManagedFieldsOperationApply
		return isKubectls && m.FieldsV1 != nil && strings.Contains(m.FieldsV1.GetRawString(), `"f:replicas"`)
	})
}

// manager names the tool that will write its own version of the object again, or is empty.
func (o *Object) manager() string {
	switch {
	case o.meta.Annotations["argocd.argoproj.io/tracking-id"] != "":
		return "Argo CD"
	case o.meta.Labels["kustomize.toolkit.fluxcd.io/name"] != "":
		return "Flux"
	case len(o.meta.OwnerReferences) > 0:
		return o.meta.OwnerReferences[0].Kind + " " + o.meta.OwnerReferences[0].Name
	}
	return o.meta.Labels["app.kubernetes.io/managed-by"]
}

func (o *Object) changed() bool { return o.String() != o.before }

func (p *plan) noteHowToApply() {
	if !p.workloadOut.changed() && !p.scaledOut.changed() {
		p.note("There is nothing to change.")
		return
	}
	if p.workloadOut.changed() {
		p.note("Applying this replaces the pods, and their running jobs get only the present %s to finish. Choose a time when no long job runs.",
			prose.Span(p.workers()[0].TimeToFinish()))
	}
	if manager := cmp.Or(p.scaledOut.manager(), p.workloadOut.manager()); manager != "" {
		p.note("It is managed by %s, which can undo what you apply. Make the changes of --diff at its source.", manager)
	}
	switch replicas := p.workloadOut.Get("spec", "replicas").Text(); {
	case replicas == "":
	case !p.workloadOut.isLive():
		p.note("Its manifest has replicas: %s, and each apply sets that again, whatever is running. Remove the line, and run kubectl apply set-last-applied.", replicas)
	case p.workloadOut.changed():
		p.note("Apply this at once. It has the present replicas, %s, since kubectl would otherwise reset them to 1.", replicas)
	}
}
