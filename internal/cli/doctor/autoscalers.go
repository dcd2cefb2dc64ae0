package doctor

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/busyhold/busyhold/internal/cli/manifest"
	"github.com/busyhold/busyhold/internal/kube/keda"
	"github.com/busyhold/busyhold/internal/status/prose"
	"github.com/busyhold/busyhold/internal/trigger"
)

// autoscaler is the part of an HPA that all its API versions share, and the status of v2.
type autoscaler struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		ScaleTargetRef keda.TargetRef `json:"scaleTargetRef"`
	} `json:"spec"`
	Status struct {
		Conditions     []keda.Condition             `json:"conditions"`
		CurrentMetrics []autoscalingv2.MetricStatus `json:"currentMetrics"`
	} `json:"status"`
}

// owner is the ScaledObject that KEDA made the HPA for, if any.
func (a *autoscaler) owner() string {
	for _, ref := range a.OwnerReferences {
		if ref.Kind == manifest.ScaledObjectKind.Kind {
			return ref.Name
		}
	}
	return ""
}

func (e *exam) checkAutoscalers(ctx context.Context) {
	target := e.Spec.ScaleTargetRef
	reportSecond := func(kind, name string) {
		e.add(Finding{
			ID: secondAutoscaler, Severity: Error,
			Problem:     fmt.Sprintf("%s %s also scales %s.", kind, name, target),
			Consequence: "Two autoscalers on one target undo each other or both stop, and the other knows nothing of busy pods.",
			Fix:         fmt.Sprintf("Delete %s %s, and add what it scales on to this ScaledObject's triggers.", kind, name),
		})
	}
	others, _ := allOf(ctx, e, manifest.ScaledObjectKind, "other ScaledObjects on the target", func(other *keda.Object, o *manifest.Object) bool {
		return other.Name != e.Name && e.isTarget(ctx, other.Spec.ScaleTargetRef, o)
	})
	for _, other := range others {
		reportSecond(manifest.ScaledObjectKind.Kind, other.Name)
	}
	hpas, _ := allOf(ctx, e, manifest.HPAKind, "the HPA's state, and other HPAs on the target", func(hpa *autoscaler, o *manifest.Object) bool {
		return e.isTarget(ctx, hpa.Spec.ScaleTargetRef, o)
	})
	for _, hpa := range hpas {
		switch {
		case hpa.owner() == e.Name || hpa.Name == e.HPAName():
			e.checkMetrics(hpa)
			e.checkKEDAVersion(hpa)
		case hpa.owner() == "":
			reportSecond(manifest.HPAKind.Kind, hpa.Name)
		}
	}
}

// isTarget reports whether another object's reference means our target. In files
// its name is not enough, since each environment has a namesake of its own.
func (e *exam) isTarget(ctx context.Context, ref keda.TargetRef, from *manifest.Object) bool {
	ours := e.Spec.ScaleTargetRef
	if !ref.Is(ours) {
		return false
	}
	nearest := func(o *manifest.Object) *manifest.Object {
		target, _ := e.store.Get(ctx, ours.GroupVersionKind(), ours.Name, o) // loadPod reports a failure
		return target
	}
	inCluster := from.Origin() == ""
	return inCluster || nearest(from) == nearest(e.object)
}

// selectorDump is the Go value that the HPA prints after a metric's name.
var selectorDump = regexp.MustCompile(`/&LabelSelector\{.*,\}`)

func (e *exam) checkMetrics(hpa *autoscaler) {
	// A metric that could not be read leaves an empty entry.
	unknown := slices.ContainsFunc(hpa.Status.CurrentMetrics, func(m autoscalingv2.MetricStatus) bool { return m.Type == "" })
	detail := "one of its metrics cannot be read"
	for _, c := range hpa.Status.Conditions {
		if c.Type != string(autoscalingv2.ScalingActive) || c.Status != metav1.ConditionFalse {
			continue
		}
		// Other reasons are harmless, such as that the workload is at zero replicas.
		unknown = strings.HasPrefix(c.Reason, "FailedGet") || c.Reason == "InvalidMetricSourceType"
		detail = selectorDump.ReplaceAllString(trigger.Redact(c.Message), "")
	}
	if !unknown {
		return
	}
	e.add(Finding{
		ID: hpaUnknown, Severity: Error,
		Problem:     fmt.Sprintf("HPA %s shows <unknown>: %s", hpa.Name, prose.Sentence(detail)),
		Consequence: "It does not scale in until every metric is back, nor out on the one that is missing.",
		Fix: fmt.Sprintf("Run `busyhold explain -n %s %s` for the broker's error. If busyhold has not been asked, "+
			"check scalerAddress, and the log of keda-operator.", e.object.Namespace, e.Name),
	})
}

func (e *exam) checkReady() {
	if c, found := e.NotReady(); found {
		e.add(Finding{
			ID: notReady, Severity: Error,
			Problem:     fmt.Sprintf("KEDA says that it is not ready (%s): %s", c.Reason, prose.Sentence(trigger.Redact(c.Message))),
			Consequence: "The workload does not wake or scale on its queues.",
			Fix:         fmt.Sprintf("See the events in `kubectl describe -n %s %s %s`.", e.object.Namespace, strings.ToLower(e.object.Kind.Kind), e.Name),
		})
	}
}

func (e *exam) checkRequests(ctx context.Context) {
	for _, t := range e.Spec.Triggers {
		resource := corev1.ResourceName(t.Type)
		if resource != corev1.ResourceCPU && resource != corev1.ResourceMemory {
			continue
		}
		lacking := lackingRequest(e.pod.Spec, resource, strings.TrimSpace(t.Metadata()["containerName"]))
		if len(lacking) == 0 || e.mayHaveDefault(ctx, resource) {
			continue
		}
		e.add(Finding{
			ID: missingRequests, Severity: Error,
			Problem:     fmt.Sprintf("There is a %s trigger, but no %[1]s request on container %s.", resource, prose.And(lacking)),
			Consequence: "KEDA's webhook refuses the ScaledObject. Without the webhook the metric stays <unknown>, and the HPA never scales in.",
			Fix:         fmt.Sprintf("Set resources.requests.%s on each container, or name one that has it in the trigger's containerName.", resource),
		})
	}
}

func lackingRequest(pod corev1.PodSpec, resource corev1.ResourceName, onlyContainer string) (names []string) {
	if onlyContainer == "" && pod.Resources != nil && setsRequest(resource, pod.Resources.Requests, pod.Resources.Limits) {
		return nil
	}
	sidecars := slices.DeleteFunc(slices.Clone(pod.InitContainers), func(c corev1.Container) bool { return c.RestartPolicy == nil })
	for _, c := range slices.Concat(pod.Containers, sidecars) {
		if (onlyContainer == "" || c.Name == onlyContainer) && !setsRequest(resource, c.Resources.Requests, c.Resources.Limits) {
			names = append(names, c.Name)
		}
	}
	return names
}

// setsRequest counts a limit too, which Kubernetes copies to a missing request.
func setsRequest(resource corev1.ResourceName, requests, limits corev1.ResourceList) bool {
	return !requests.Name(resource, "").IsZero() || !limits.Name(resource, "").IsZero()
}

func (e *exam) mayHaveDefault(ctx context.Context, resource corev1.ResourceName) bool {
	ranges, complete := all[corev1.LimitRange](ctx, e, manifest.LimitRangeKind, fmt.Sprintf("whether a LimitRange supplies the missing %s request", resource))
	for _, r := range ranges {
		for _, limit := range r.Spec.Limits {
			if limit.Type == corev1.LimitTypeContainer && setsRequest(resource, limit.DefaultRequest, limit.Default) {
				return true
			}
		}
	}
	return !complete
}
