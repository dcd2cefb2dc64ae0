//go:build e2e

// Package e2e lets real KEDA scale real workers with busyhold. Run it with `make e2e`.
//
// Unless a scenario says otherwise, jobs run until it releases them, the grace
// period and the cooldown are a few seconds, and the HPA has no stabilization
// window: nothing but busyhold stands between a busy pod and its removal.
package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/test/cluster"
	"github.com/busyhold/busyhold/test/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// longEnough is the time to watch for something that must not happen. It covers
// the broker's delay, several looks by the HPA, the cooldown and the grace period.
const longEnough = 25 * time.Second

func forEach(t *testing.T, scenario func(*testing.T, cluster.Worker), workers ...cluster.Worker) {
	t.Helper()
	for _, worker := range workers {
		t.Run(string(worker), func(t *testing.T) {
			t.Parallel()
			scenario(t, worker)
		})
	}
}

// push enqueues n jobs that run until they are released, and returns their names.
func push(w *cluster.Workload, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint("job-", i+1)
		w.Push(cluster.Job{Name: names[i]})
	}
	return names
}

// occupy gives each of n pods one job, and returns the attempts in the order in which they started.
func occupy(w *cluster.Workload, n int) []cluster.Attempt {
	return w.AwaitStarted(push(w, n)...)
}

// finish releases the attempts' jobs and waits for them.
func finish(w *cluster.Workload, attempts ...cluster.Attempt) {
	var jobs []string
	for _, attempt := range attempts {
		jobs = append(jobs, attempt.Job)
	}
	w.Release(jobs...)
	w.AwaitFinished(jobs...)
}

// finishAndSleep ends the last jobs, and requires the workload to reach zero with no job interrupted.
func finishAndSleep(t *testing.T, w *cluster.Workload, attempts ...cluster.Attempt) {
	t.Helper()
	finish(w, attempts...)
	w.AwaitReplicas(0)
	requireNoInterruption(t, w)
}

func requireNoInterruption(t *testing.T, w *cluster.Workload) {
	t.Helper()
	if interrupted := w.Interrupted(); len(interrupted) > 0 {
		t.Fatalf("jobs were interrupted: %+v", interrupted)
	}
}

// untouched reports whether the workload has exactly n replicas, and has never lost a pod.
func untouched(w *cluster.Workload, n int) error {
	history := w.History()
	if history.Current() != n || len(history.Pods) != n || len(history.Live()) != n {
		return fmt.Errorf("%s asks for %d replicas, and %d of its %d pods remain", w.Name, history.Current(), len(history.Live()), len(history.Pods))
	}
	return nil
}

// keepsEveryPod watches a workload that the HPA is reading, so that silence cannot pass for protection.
func keepsEveryPod(t *testing.T, ns *cluster.Namespace, w *cluster.Workload, n int) {
	t.Helper()
	awaitHPA(ns, w)
	testbed.Throughout(t, longEnough, fmt.Sprint(n, " untouched pods"), func() error { return untouched(w, n) })
}

func awaitHPA(ns *cluster.Namespace, w *cluster.Workload) {
	ns.Kubectl("wait", "horizontalpodautoscaler/keda-hpa-"+w.Name, "--for=create", "--for=condition=ScalingActive", "--timeout="+cluster.Patience.String())
}

// awaitOnly waits until just the attempts' pods are left, and fails as soon as one of them is told to stop.
func awaitOnly(t *testing.T, ns *cluster.Namespace, w *cluster.Workload, busy ...cluster.Attempt) {
	t.Helper()
	ns.Await("the idle pods to go", func() error {
		history := w.History()
		for _, attempt := range busy {
			if !history.Pod(attempt.Pod).Stopped.IsZero() {
				t.Fatalf("%s was removed while it ran %s", attempt.Pod, attempt.Job)
			}
		}
		if live := history.Live(); len(live) != len(busy) || history.Current() != len(busy) {
			return fmt.Errorf("%d replicas are asked for, and %d pods remain", history.Current(), len(live))
		}
		return nil
	})
}

// awaitFallback waits until busyhold holds every pod, for a reason that has the word in it.
func awaitFallback(w *cluster.Workload, word string) {
	w.AwaitStatus(fmt.Sprintf("a fallback to hold that mentions %q", word), func(s status.Trigger) bool {
		return s.Mode == "hold" && strings.Contains(strings.ToLower(s.Fallback), strings.ToLower(word))
	})
}

// youngest returns the attempts on the n pods that started last, which are the ones that a ReplicaSet
// left to itself would remove first, and then the others.
func youngest(attempts []cluster.Attempt, n int) (young, others []cluster.Attempt) {
	cut := len(attempts) - n
	return slices.Clone(attempts[cut:]), slices.Clone(attempts[:cut])
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
