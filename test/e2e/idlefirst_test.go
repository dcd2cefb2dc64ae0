//go:build e2e

package e2e

import (
	"strconv"
	"testing"

	"github.com/busyhold/busyhold/test/cluster"
)

func TestIdlePodsGoWhileLongJobsStillRun(t *testing.T) {
	t.Parallel()
	forEach(t, func(t *testing.T, worker cluster.Worker) {
		ns := cluster.NewNamespace(t)
		w := ns.Deploy(cluster.Spec{Worker: worker})
		w.Autoscale(cluster.Scaling{Max: 6})
		long, others := youngest(occupy(w, 6), 2)

		finish(w, others...)
		awaitOnly(t, ns, w, long...)
		finish(w, long[0])
		awaitOnly(t, ns, w, long[1])

		requireMarkedIdle(t, w, append(others, long[0])...)
		finishAndSleep(t, w, long[1])
	}, cluster.Sidekiq, cluster.RabbitMQ)
}

// requireMarkedIdle rules out that luck spared the busy pods: the attempts' pods were marked before they went.
func requireMarkedIdle(t *testing.T, w *cluster.Workload, attempts ...cluster.Attempt) {
	t.Helper()
	for _, attempt := range attempts {
		pod := w.History().Pod(attempt.Pod)
		if cost, err := strconv.Atoi(pod.Annotations[deletionCost]); err != nil || cost >= 0 {
			t.Errorf("%s was removed without a negative deletion cost: %v", pod.Name, pod.Annotations)
		}
	}
}
