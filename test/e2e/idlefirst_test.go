//go:build e2e

package e2e

import (
	"fmt"
	"strconv"
	"testing"
	"time"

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

func TestProtectAfterScalesInAroundALongJobUnderSteadyTraffic(t *testing.T) {
	t.Parallel()
	const protectAfter = 10 * time.Second
	ns := cluster.NewNamespace(t)
	w := ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq, Replicas: 4})
	long, others := youngest(occupy(w, 4), 1)
	finish(w, others...)

	var trickle int
	drip := func() {
		trickle++
		w.Push(cluster.Job{Name: fmt.Sprint("short-", trickle), Takes: 50 * time.Millisecond})
	}
	ns.Await("the long job to be old enough", func() error {
		drip()
		if age := time.Since(long[0].Started); age < protectAfter+2*time.Second {
			return fmt.Errorf("it is %v old", age)
		}
		return nil
	})
	// At 3 jobs a pod the long job and the trickle need one pod, or two once the trickle backs up behind the long job.
	w.Autoscale(cluster.Scaling{Metadata: cluster.Metadata{"protectAfter": protectAfter.String(), "jobsPerPod": "3"}})
	ns.Await("scale-in under the trickle", func() error {
		drip()
		if live := len(w.History().Live()); live > 2 {
			return fmt.Errorf("%d pods remain", live)
		}
		return nil
	})

	if !w.History().Pod(long[0].Pod).Stopped.IsZero() {
		t.Fatal("the long job's pod was removed")
	}
	finishAndSleep(t, w, long...)
}
