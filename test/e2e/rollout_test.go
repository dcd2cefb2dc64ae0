//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"

	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/busyhold/busyhold/test/cluster"
)

func TestRolloutDoesNotRatchetTheReplicasUp(t *testing.T) {
	t.Parallel()
	const replicas = 12
	ns := cluster.NewNamespace(t)
	w := ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq, Replicas: replicas})
	ns.Kubectl("patch", "deployment/"+w.Name, "--patch", `{"spec": {"minReadySeconds": 1, "strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}}`)
	// The rollout interrupts these jobs and other pods take them up, so there is work throughout, but little demand.
	occupy(w, replicas)
	old := w.History().Pods
	// Without a stabilization window, the HPA would keep adopting the surge pod and dropping it again.
	w.Autoscale(cluster.Scaling{Max: 30, Behavior: &autoscalingv2.HorizontalPodAutoscalerBehavior{
		ScaleDown: &autoscalingv2.HPAScalingRules{StabilizationWindowSeconds: new(int32(60))},
	}, Metadata: cluster.Metadata{"jobsPerPod": "5"}})
	awaitHPA(ns, w)

	ns.Kubectl("rollout", "restart", "deployment/"+w.Name)
	for replaced := 1; replaced <= replicas; replaced++ {
		ns.Await(fmt.Sprint(replaced, " pods to be replaced"), func() error {
			history := w.History()
			stopped := slices.DeleteFunc(slices.Clone(old), func(p cluster.Pod) bool { return history.Pod(p.Name).Stopped.IsZero() })
			if len(stopped) < replaced {
				return fmt.Errorf("%d have been", len(stopped))
			}
			return nil
		})
	}

	// Within its tolerance of 10%, the HPA itself adopts the one surge pod.
	history := w.History()
	if history.Peak() > replicas+1 || history.Current() < replicas {
		t.Errorf("the replicas peaked at %d and ended at %d, want %d or one more", history.Peak(), history.Current(), replicas)
	}
}
