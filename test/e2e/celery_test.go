//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/test/cluster"
	"github.com/busyhold/busyhold/test/testbed"
)

func TestDefaultCeleryWorkerGoesFromZeroAndBackWithoutLosingALongTask(t *testing.T) {
	t.Parallel()
	const (
		pods  = 3
		grace = 30 * time.Second // Kubernetes's default
		// A pod runs one task and prefetches four, so it takes this many to reach the last pod.
		tasks = (pods-1)*5 + 1
	)
	forEach(t, func(t *testing.T, worker cluster.Worker) {
		ns := cluster.NewNamespace(t)
		w := ns.Deploy(cluster.Spec{Worker: worker, Name: "celery", Grace: grace})
		w.Autoscale(cluster.Scaling{Max: pods, Metadata: cluster.Metadata{"queues": "", "protectNodes": "true"}})

		all := push(w, tasks)
		running := awaitAttempts(ns, w, pods)
		awaitHPA(ns, w)
		testbed.Throughout(t, grace+5*time.Second, "every busy pod", func() error { return untouched(w, pods) })

		long, _ := youngest(running, 1)
		w.Release(slices.DeleteFunc(slices.Clone(all), func(task string) bool { return task == long[0].Job })...)
		awaitOnly(t, ns, w, long...)
		requireMarkedIdle(t, w, running[:pods-1]...)
		awaitMarks(ns, w, long[0].Pod)
		w.AwaitStatus("one task on the pod that is left", func(s status.Trigger) bool { return s.Running == 1 && s.Mode == "auto" })

		w.Release(long[0].Job)
		w.AwaitFinished(all...)
		w.AwaitReplicas(0)
		if attempts := w.Attempts(); len(attempts) != tasks {
			t.Errorf("%d tasks were run %d times: %+v", tasks, len(attempts), attempts)
		}
	}, cluster.CeleryOnRedis, cluster.CeleryOnRabbitMQ)
}

// awaitAttempts waits until any n jobs have started.
func awaitAttempts(ns *cluster.Namespace, w *cluster.Workload, n int) (attempts []cluster.Attempt) {
	ns.Await(fmt.Sprint(n, " jobs to start"), func() error {
		if attempts = w.Attempts(); len(attempts) < n {
			return fmt.Errorf("%d have", len(attempts))
		}
		return nil
	})
	return attempts
}
