package policy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

func withQueue(snap scalers.Snapshot, change func(*scalers.Queue)) scalers.Snapshot {
	return edit(snap, func(s *scalers.Snapshot) { change(&s.Queues[0]) })
}

func withTakers(snap scalers.Snapshot, takers scalers.Takers) scalers.Snapshot {
	return withQueue(snap, func(q *scalers.Queue) { q.Takers = takers })
}

// fullFleet has n pods that each run five jobs.
func fullFleet(n int) (workers []scalers.Worker, t Target) {
	var hosts strings.Builder
	for i := range n {
		workers = append(workers, worker(fmt.Sprint("p", i), jobs(5)))
		fmt.Fprint(&hosts, " p", i)
	}
	return workers, deployment(hosts.String())
}

func TestOnlyPodsThatCanHelpAreAskedFor(t *testing.T) {
	a, ab, abc := deployment("a"), deployment("a b"), deployment("a b c")
	consumer := func(host string, held ...scalers.Job) scalers.Worker {
		w := worker(host, held...)
		w.Prefetches, w.Slots = true, 250
		return w
	}
	quiet := worker("a", jobs(1))
	quiet.Listening = false
	twenty, twentyPods := fullFleet(20)

	for name, tc := range map[string]struct {
		jobsPerPod float64
		snap       scalers.Snapshot
		target     Target
		replicas   int
		reason     Reason
	}{
		"jobs that are not due yet wake one pod": {
			5, withQueue(snapshot(0), func(q *scalers.Queue) { q.Due, q.Upcoming = 600, 600 }), Target{}, 1, Scheduled,
		},
		"jobs that are past due fill slots": {
			5, withQueue(snapshot(0), func(q *scalers.Queue) { q.Due, q.Upcoming = 600, 550 }), Target{}, 10, Demand,
		},
		"a dead worker's jobs wake one pod": {5, withQueue(snapshot(0), func(q *scalers.Queue) { q.Orphaned = 30 }), Target{}, 1, Orphaned},

		"a hoard beside idle consumers":  {1, snapshot(0, consumer("a", jobs(200)), consumer("b"), consumer("c")), abc, 1, Prefetched},
		"a hoard with no idle consumer":  {10, snapshot(0, consumer("a", jobs(200))), a, 20, Demand},
		"spare slots beside an idle one": {0.5, snapshot(0, consumer("a", jobs(1)), consumer("b", jobs(1)), consumer("c")), abc, 4, Demand},
		"spare slots without prefetch":   {1, snapshot(0, worker("a", jobs(5)), worker("b")), ab, 5, Demand},

		"a rate limiter leaves every thread idle": {5, withTakers(snapshot(300, idlers("a b c")...), scalers.Takers{Idle: 3}), abc, 1, Limited},
		"a limit across all processes": {
			5, withTakers(snapshot(480, worker("a", jobs(2)), worker("b"), worker("c")), scalers.Takers{Partial: 1, Idle: 2}), abc, 2, Limited,
		},
		"a single active consumer": {5, withTakers(snapshot(250, worker("a", jobs(5))), scalers.Takers{OnlyOne: true}), a, 1, Limited},
		"a limit for each process": {
			5, withTakers(snapshot(46, worker("a", jobs(2)), worker("b", jobs(2))), scalers.Takers{Partial: 2}), ab, 12, PodsFull,
		},
		"one stuck worker among full ones": {
			5, withTakers(snapshot(1, worker("a", jobs(5)), worker("b")), scalers.Takers{Full: 1, Idle: 1}), ab, 3, PodsFull,
		},

		"a job behind twenty full pods moves the HPA": {5, withTakers(snapshot(1, twenty...), scalers.Takers{Full: 20}), twentyPods, 23, PodsFull},
		"a job behind another queue's jobs": {
			5, withTakers(snapshot(3, worker("a", scalers.Job{Count: 5})), scalers.Takers{Full: 1}), a, 2, PodsFull,
		},
		"a job behind a pod that takes no more": {5, snapshot(1, quiet), a, 2, PodsFull},
		"but only one more while that starts": {
			5, withTakers(snapshot(3, worker("a", scalers.Job{Count: 5})), scalers.Takers{Full: 1}), ab.withPhase("b", Pending), 2, BusyPods,
		},
		"a backlog that jobsPerPod tolerates": {50, withTakers(snapshot(30, worker("a", jobs(5))), scalers.Takers{Full: 1}), a, 1, BusyPods},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(trigger.Settings{JobsPerPod: tc.jobsPerPod})
			r.readFor(time.Minute, tc.snap, tc.target)
			d := r.settle(tc.snap, tc.target)
			if d.Replicas != tc.replicas || d.Reason != tc.reason {
				t.Errorf("%s: it %s Want %d, %s.", d.Reason, d.Summary(), tc.replicas, tc.reason)
			}
		})
	}
}

func TestPodsComeBackOnceALimitIsLifted(t *testing.T) {
	r, a := newRig(trigger.Settings{}), deployment("a")
	expect(t, "limited", r.read(withTakers(snapshot(300, worker("a")), scalers.Takers{Idle: 1}), a).Replicas, 1)
	expect(t, "lifted", r.readFor(limitLasts, withTakers(snapshot(295, worker("a", jobs(5))), scalers.Takers{Full: 1}), a).Replicas, 60)
}

func TestOldestWaitIsWorkedOutWhereTheBrokerHasNoAges(t *testing.T) {
	r := newRig(trigger.Settings{})
	var d decision
	for second := range 600 { // twenty arrive each second, and ten are taken
		d = r.read(withQueue(snapshot(10*(second+1), busy("a")), func(q *scalers.Queue) { q.Taken = 10 * (second + 1) }), deployment("a"))
	}
	if d.OldestWait < 300*time.Second || d.OldestWait > 360*time.Second {
		t.Errorf("the oldest job has waited 300 s, not %s", d.OldestWait)
	}
}

func TestLimitThatEveryWorkerSharesIsFoundByAddingPodsOnce(t *testing.T) {
	spread := func(pods, each int) (scalers.Snapshot, Target) {
		workers, target := fullFleet(pods)
		for i := range workers {
			workers[i].Jobs = []scalers.Job{jobs(each)}
		}
		return withTakers(snapshot(25, workers...), scalers.Takers{Partial: pods, PartialJobs: pods * each}), target
	}
	for name, tc := range map[string]struct{ each, want int }{"across all processes": {2, 6}, "for each process": {4, 15}} {
		r := newRig(trigger.Settings{ScaleIn: trigger.LeastBusy})
		snap, target := spread(5, 4)
		expect(t, name+", at first", r.readFor(time.Minute, snap, target).Replicas, 10)
		snap, target = spread(10, tc.each)
		expect(t, name, r.readFor(time.Minute, snap, target).Replicas, tc.want)
	}
}

func TestLimitForEachProcessIsNotTakenForASharedOneWhileReportsLag(t *testing.T) {
	r, ab := newRig(trigger.Settings{}), deployment("a b")
	r.readFor(time.Minute, withTakers(snapshot(500, worker("a", jobs(2))), scalers.Takers{Partial: 1, PartialJobs: 2}), ab)
	both := snapshot(500, worker("a", jobs(2)), worker("b", jobs(2)))
	r.readFor(10*time.Second, withTakers(both, scalers.Takers{Partial: 1, PartialJobs: 2}), ab)
	expect(t, "replicas", r.readFor(time.Minute, withTakers(both, scalers.Takers{Partial: 2, PartialJobs: 4}), ab).Replicas, 102)
}

func TestOneStuckPodWithTwoProcessesDoesNotStopScaleOut(t *testing.T) {
	twin := func(w scalers.Worker) scalers.Worker {
		w.ID += "-twin"
		return w
	}
	full, stuck := worker("a", jobs(5)), worker("b")
	snap := withTakers(snapshot(100, full, twin(full), stuck, twin(stuck)), scalers.Takers{Full: 2, Idle: 2})
	expect(t, "replicas", newRig(trigger.Settings{JobsPerPod: 10}).readFor(time.Minute, snap, deployment("a b")).Replicas, 12)
}
