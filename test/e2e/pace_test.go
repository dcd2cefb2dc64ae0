//go:build e2e

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/busyhold/busyhold/test/cluster"
)

// pacedJob is short, so that several end while the pace is measured.
const pacedJob = 2 * time.Second

// pacedConsumers returns n RabbitMQ consumers, each known to be at work, that may grow to most.
func pacedConsumers(t *testing.T, n, most int, maxWait string) (*cluster.Namespace, *cluster.Workload) {
	t.Helper()
	ns := cluster.NewNamespace(t)
	w := ns.Deploy(cluster.Spec{Worker: cluster.RabbitMQ, Replicas: n})
	finish(w, occupy(w, n)...)
	w.Autoscale(cluster.Scaling{Min: n, Max: most, Metadata: cluster.Metadata{"maxWait": maxWait}})
	awaitHPA(ns, w)
	return ns, w
}

// pushMinuteOfWork enqueues what n consumers clear in a minute, and returns the jobs' names.
func pushMinuteOfWork(w *cluster.Workload, n int) []string {
	names := make([]string, n*int(time.Minute/pacedJob))
	for i := range names {
		names[i] = fmt.Sprint("spike-", i)
		w.Push(cluster.Job{Name: names[i], Takes: pacedJob})
	}
	return names
}

func TestMaxWaitAddsFewPodsForASpikeThatIsStartedInTime(t *testing.T) {
	t.Parallel()
	_, w := pacedConsumers(t, 2, 5, "2m")
	w.AwaitFinished(pushMinuteOfWork(w, 2)...)
	if peak := w.History().Peak(); peak > 3 {
		t.Fatalf("the spike took 2 consumers to %d, want at most 3", peak)
	}
}

func TestWithoutMaxWaitThatSpikeRunsToTheMaximum(t *testing.T) {
	t.Parallel()
	ns, w := pacedConsumers(t, 2, 5, "")
	pushMinuteOfWork(w, 2)
	ns.Await("the maximum", func() error {
		if peak := w.History().Peak(); peak < 5 {
			return fmt.Errorf("it has had at most %d replicas", peak)
		}
		return nil
	})
}

func TestMaxWaitGivesALastingTenfoldLoadItsPodsBeforeAJobIsLate(t *testing.T) {
	t.Parallel()
	const needed = 5 // ten times a load that half fills one consumer
	const maxWait = 2 * time.Minute
	_, w := pacedConsumers(t, 1, needed, maxWait.String())
	earlier := len(w.Attempts())

	arrivals := time.NewTicker(pacedJob / needed)
	defer arrivals.Stop()
	for pushed := []time.Time{}; w.History().Current() < needed; {
		pushed = append(pushed, <-arrivals.C)
		w.Push(cluster.Job{Name: fmt.Sprint("steady-", len(pushed)), Takes: pacedJob})
		waiting := pushed[min(len(pushed), len(w.Attempts())-earlier):]
		if len(waiting) > 0 && time.Since(waiting[0]) > maxWait {
			t.Fatalf("a job is late, and the load has %d replicas, want %d", w.History().Current(), needed)
		}
	}
}
