//go:build e2e

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/busyhold/busyhold/test/cluster"
)

func TestHoldLosesNoPodUntilTheLastJobEnds(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	w := ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq})
	w.Autoscale(cluster.Scaling{Max: 4, Metadata: cluster.Metadata{"scaleIn": "hold"}})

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
