//go:build e2e

package e2e

import (
	"fmt"
	"testing"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/busyhold/busyhold/test/cluster"
)

func TestHoldLosesNoPodUntilTheLastJobEnds(t *testing.T) {
	t.Parallel()
	for _, scope := range []string{"cluster", "none"} {
		t.Run("rights="+scope, func(t *testing.T) {
			t.Parallel()
			scaling := cluster.Scaling{Max: 4, Metadata: cluster.Metadata{"scaleIn": "hold"}}
			if scope == "none" {
				scaling.Release = cluster.NewRelease(t)
				scaling.Release.Install("--set", "rbac.scope=none,replicaCount=1")
				// Without Kubernetes, nothing shows a pod that took a job before its first heartbeat.
				scaling.Behavior = &autoscalingv2.HorizontalPodAutoscalerBehavior{
					ScaleDown: &autoscalingv2.HPAScalingRules{StabilizationWindowSeconds: new(int32(10))},
				}
			}
			ns := cluster.NewNamespace(t)
			w := ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq})
			w.Autoscale(scaling)

			long, others := youngest(occupy(w, 4), 2)
			var short []string
			for i := range 8 {
				short = append(short, fmt.Sprint("short-", i))
				w.Push(cluster.Job{Name: short[i], Takes: 200 * time.Millisecond})
			}
			finish(w, others...)
			w.AwaitFinished(short...)
			finish(w, long[0])

			keepsEveryPod(t, ns, w, 4)
			finishAndSleep(t, w, long[1])
		})
	}
}

// Five jobs are what jobsPerPod says that one pod can do, so their sum asks for one.
func TestFivePodsWithOneLongJobEachStayFive(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	w := ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq, Replicas: 5})
	jobs := occupy(w, 5)
	w.Autoscale(cluster.Scaling{Metadata: cluster.Metadata{"jobsPerPod": "5"}})

	keepsEveryPod(t, ns, w, 5)
	finishAndSleep(t, w, jobs...)
}
