package doctor

import (
	"context"
	"fmt"
	"strings"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/busyhold/busyhold/internal/cli/manifest"
	"github.com/busyhold/busyhold/internal/kube/keda"
	"github.com/busyhold/busyhold/internal/kube/marks"
	"github.com/busyhold/busyhold/internal/status/prose"
)

const useProtectNodes = `busyhold keeps a node only while a long job runs on it, or any job with protectNodes: "true".`

func (e *exam) checkNodeAnnotations() {
	for _, pin := range []struct{ key, value string }{
		{marks.SafeToEvict, "false"},
		{marks.DoNotDisrupt, "true"},
		{"karpenter.sh/do-not-evict", "true"},
	} {
		if strings.EqualFold(e.pod.Annotations[pin.key], pin.value) {
			e.add(Finding{
				ID: pinnedNode, Severity: Warning,
				Problem:     fmt.Sprintf("The pod template has the annotation %s: %q.", pin.key, pin.value),
				Consequence: "Every pod keeps its node from being scaled down for as long as it lives, even when it is idle.",
				Fix:         "Remove the annotation. " + useProtectNodes,
			})
		}
	}
}

func (e *exam) checkBudgets(ctx context.Context) {
	budgets, _ := all[policyv1.PodDisruptionBudget](ctx, e, manifest.BudgetKind, "PodDisruptionBudgets")
	const manyPods = 1 << 20
	fewest := max(e.Spec.MinReplicaCount, 1)
	for _, budget := range budgets {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil {
			e.skip("PodDisruptionBudget "+budget.Name, err)
			continue
		}
		if !selector.Matches(labels.Set(e.pod.Labels)) || allowsEviction(budget.Spec, fewest) {
			continue
		}
		when := "at any size"
		if allowsEviction(budget.Spec, manyPods) {
			// Another workload's pods may satisfy the budget.
			if e.sharesBudget(ctx, selector) {
				continue
			}
			when = "at " + prose.Count(fewest, "replica")
		}
		e.add(Finding{
			ID: blockingBudget, Severity: Warning,
			Problem:     fmt.Sprintf("PodDisruptionBudget %s allows no eviction %s.", budget.Name, when),
			Consequence: "Even an idle pod then blocks node scale-down and upgrades for ever. A budget does not restrain scale-in, so it saves no job from that.",
			Fix:         "Use maxUnavailable: 1, or delete the budget. " + useProtectNodes,
		})
	}
}

// allowsEviction rounds percentages up, as the disruption controller does.
func allowsEviction(spec policyv1.PodDisruptionBudgetSpec, pods int) bool {
	if spec.MaxUnavailable != nil {
		n, err := intstr.GetScaledValueFromIntOrPercent(spec.MaxUnavailable, pods, true)
		return err != nil || n > 0
	}
	n, err := intstr.GetScaledValueFromIntOrPercent(spec.MinAvailable, pods, true)
	return err != nil || n < pods
}

func (e *exam) sharesBudget(ctx context.Context, selector labels.Selector) bool {
	for _, kind := range []schema.GroupVersionKind{manifest.DeploymentKind, manifest.StatefulSetKind} {
		workloads, _ := all[workload](ctx, e, kind, "whether other workloads share the PodDisruptionBudget")
		for _, w := range workloads {
			if !e.Spec.ScaleTargetRef.Is(keda.TargetRef{Kind: kind.Kind, Name: w.Name}) && selector.Matches(labels.Set(w.Spec.Template.Labels)) {
				return true
			}
		}
	}
	return false
}
