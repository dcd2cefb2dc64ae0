//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/busyhold/busyhold/test/cluster"
)

func exampleBehavior(t *testing.T, name string) *autoscalingv2.HorizontalPodAutoscalerBehavior {
	t.Helper()
	var scaledObject struct {
		Spec struct {
			Advanced struct {
				HorizontalPodAutoscalerConfig struct {
					Behavior *autoscalingv2.HorizontalPodAutoscalerBehavior
				}
			}
		}
	}
	decodeExample(t, name, 0, &scaledObject)
	return scaledObject.Spec.Advanced.HorizontalPodAutoscalerConfig.Behavior
}

// deployStalled returns a workload whose pods never start, so that its backlog stays and its replicas cost nothing.
func deployStalled(ns *cluster.Namespace) *cluster.Workload {
	return ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq, Edit: func(pod *corev1.PodTemplateSpec) {
		pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/never"}}
	}})
}

func requireSteps(t *testing.T, ns *cluster.Namespace, w *cluster.Workload, want ...int) {
	t.Helper()
	var steps []int
	ns.Await(fmt.Sprint("the replicas to go through ", want), func() error {
		steps = nil
		for _, change := range w.History().Replicas {
			steps = append(steps, change.To)
		}
		if len(steps) < len(want) {
			return fmt.Errorf("so far: %v", steps)
		}
		return nil
	})
	if !slices.Equal(steps[:len(want)], want) {
		t.Fatalf("the replicas went through %v, want %v", steps, want)
	}
}

func TestBurstExampleReachesFullSizeInTwoSteps(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	w := deployStalled(ns)
	push(w, 20)
	w.Autoscale(cluster.Scaling{Max: 20, Behavior: exampleBehavior(t, "burst")})

	requireSteps(t, ns, w, 0, 1, 20)
}

func TestGradualExampleScalesOutAndInBySteps(t *testing.T) {
	t.Parallel()
	// The example's steps, with its clock sped up tenfold.
	behavior := exampleBehavior(t, "gradual")
	for _, rules := range []*autoscalingv2.HPAScalingRules{behavior.ScaleUp, behavior.ScaleDown} {
		*rules.StabilizationWindowSeconds /= 10
		for i := range rules.Policies {
			rules.Policies[i].PeriodSeconds /= 10
		}
	}
	ns := cluster.NewNamespace(t)
	w := deployStalled(ns)
	push(w, 8)
	w.Autoscale(cluster.Scaling{Behavior: behavior, Cooldown: time.Hour})
	requireSteps(t, ns, w, 0, 1, 3, 5, 8)

	ns.Kubectl("exec", "redis-0", "--", "redis-cli", "DEL", "queue:"+w.Name)
	requireSteps(t, ns, w, 0, 1, 3, 5, 8, 7, 6)
}
