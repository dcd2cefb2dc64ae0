package policy

import (
	"testing"
	"time"

	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

// reporter is a worker of a brokerwide snapshot, which reported when a rig started.
func reporter(host string, running int) scalers.Worker {
	w := scalers.Worker{ID: host + ":1", Host: host, Listening: true, ReportedAt: epoch}
	if running > 0 {
		w.Jobs = []scalers.Job{{Count: running, Selected: true, Earliest: epoch.Add(-time.Minute), Started: epoch}}
	}
	return w
}

// brokerwide has a queue from which a job was last taken just before a rig started.
func brokerwide(waiting int, workers ...scalers.Worker) scalers.Snapshot {
	takenAt := epoch.Add(-time.Second)
	var all []*scalers.Worker
	for i := range workers {
		all = append(all, &workers[i])
	}
	return scalers.Snapshot{
		Queues:     []scalers.Queue{{Name: "celery", Waiting: waiting}},
		Brokerwide: &scalers.Brokerwide{Roster: scalers.Roster{}.Rebuilt(all), TakenAt: takenAt, OpenAt: takenAt, SilenceAdvice: "Turn heartbeats on."},
	}
}

func TestOnlyWorkersOnTheWorkloadsPodsCount(t *testing.T) {
	snap := brokerwide(0, reporter("a", 2), reporter("other", 50))
	snap.Untraced = "others share a name"
	for name, target := range map[string]Target{"every pod has a worker": deployment("a"), "a pod is starting": deployment("a b")} {
		d := newRig(trigger.Settings{}).read(snap, target)
		expect(t, name, d.Running, 2)
		expect(t, "workers shown", len(d.Snapshot.Workers), 1)
		expect(t, "mode", d.Mode, trigger.IdleFirst)
	}
	expect(t, "active when asleep", newRig(trigger.Settings{}).read(snap, deployment("")).Active, false)
	expect(t, "the source's own snapshot", snap.Queues[0].Running, 0)
}

func TestABusyWorkerMayBeOnAPodThatCannotBeFound(t *testing.T) {
	d := newRig(trigger.Settings{}).read(brokerwide(0, reporter("a", 50)), Target{Replicas: 3})
	expect(t, "replicas", d.Replicas, 3)
}

func TestWithoutKubernetesAJobCountsOnlyIfTheQueuesCanHaveSuppliedIt(t *testing.T) {
	snap := brokerwide(0, reporter("a", 2))
	expect(t, "running", newRig(trigger.Settings{}).read(snap, noKubernetes).Running, 2)
	snap.Brokerwide.OpenAt = epoch.Add(-time.Hour)
	expect(t, "active for a later job", newRig(trigger.Settings{}).read(snap, noKubernetes).Active, false)
	expect(t, "its pod", newRig(trigger.Settings{}).read(snap, deployment("a")).Pods[0].Load.State, Busy)
}

func TestAWorkerIsUnsureUntilItReportsAfterTheLastTake(t *testing.T) {
	late := reporter("a", 0)
	late.Unsure = true
	after := epoch.Add(time.Millisecond)
	for name, tc := range map[string]struct {
		worker scalers.Worker
		signs  scalers.Brokerwide
		want   State
	}{
		"reported since":           {reporter("a", 0), scalers.Brokerwide{OpenAt: after}, Idle},
		"not reported since":       {reporter("a", 0), scalers.Brokerwide{TakenAt: after, OpenAt: after}, Unsure},
		"late, with jobs to take":  {late, scalers.Brokerwide{OpenAt: after}, Unsure},
		"late, with none to start": {late, scalers.Brokerwide{}, Idle},
	} {
		snap := brokerwide(0, tc.worker)
		tc.signs.Roster = snap.Brokerwide.Roster
		snap.Brokerwide = &tc.signs
		expect(t, name, newRig(trigger.Settings{}).read(snap, deployment("a")).Pods[0].Load.State, tc.want)
	}
}

func TestHeldJobsNeedOnePodAndNoMore(t *testing.T) {
	snap := edit(brokerwide(0), func(s *scalers.Snapshot) { s.Queues[0].Held = 500 })
	d := newRig(trigger.Settings{ActivationJobs: 1000}).read(snap, deployment(""))
	expect(t, "summary", d.Summary(), "wants 1 replica: workers hold 500 jobs, and one has to be running to start them.")

	snap = edit(brokerwide(0, reporter("a", 3)), func(s *scalers.Snapshot) { s.Queues[0].Held = 500 })
	expect(t, "needed beside running ones", newRig(trigger.Settings{}).read(snap, deployment("a")).Needed, 1)
}

func TestAPodWhoseWorkerIsNeverHeardIsKeptWithAdvice(t *testing.T) {
	d := newRig(trigger.Settings{}).readFor(workerBoots+time.Second, brokerwide(0, reporter("fixed", 0)), deployment("a"))
	expect(t, "kept", kept(d), "a")
	expect(t, "warning", d.Warnings[0], Warning{WorkerSilent, "No worker is heard on a, so it counts as busy. Turn heartbeats on."})
}

func TestJobsThatWaitBehindSilentWorkersGetPods(t *testing.T) {
	r, pods := newRig(trigger.Settings{JobsPerPod: 1}), deployment("a b")
	r.read(brokerwide(0, reporter("a", 0), reporter("b", 0)), pods)
	for waiting, want := range map[int]int{0: 2, 1: 3} {
		snap := brokerwide(waiting)
		snap.Brokerwide.OpenAt = r.now
		for _, host := range []string{"a", "b.shop.svc", "other"} {
			snap.SilentWorkers = append(snap.SilentWorkers, scalers.SilentWorker{ID: host + ":1", Host: host, Since: epoch})
		}
		expect(t, "replicas", r.read(snap, pods).Replicas, want)
	}
}

func TestMaxWaitDoesNotTakeSilentWorkersForPodsThatAreStarting(t *testing.T) {
	r, pods := newRig(trigger.Settings{JobsPerPod: 1, MaxWait: trigger.WaitLimit{Default: time.Minute}}), deployment("a b")
	r.read(brokerwide(1, reporter("a", 0)), pods)
	r.read(brokerwide(1, reporter("a", 0), reporter("b", 0)), pods)
	snap := brokerwide(1)
	snap.Brokerwide.OpenAt = r.now
	snap.SilentWorkers = []scalers.SilentWorker{{ID: "a:1", Host: "a", Since: epoch}, {ID: "b:1", Host: "b", Since: epoch}}
	expect(t, "replicas", r.readFor(time.Minute, snap, pods).Replicas, 3)
}

func TestAWorkerThatReportsOnlyBetweenJobsIsMeasured(t *testing.T) {
	r := newRig(trigger.Settings{JobsPerPod: 1, MaxWait: trigger.WaitLimit{Default: time.Hour}})
	var d decision
	for second := range 60 {
		between := reporter("a", 0)
		between.Begun, between.Unsure = 2*second, true
		d = r.read(brokerwide(1000-2*second, between), deployment("a"))
	}
	if got := d.wait.jobSeconds; got < 0.45 || got > 0.55 {
		t.Errorf("a job takes 0.5 s, and was measured at %.2f s", got)
	}
}

func TestAWorkerThatSignedOffKeepsItsPodAndAddsNone(t *testing.T) {
	stopping := reporter("a", 50)
	stopping.Listening, stopping.SignedOff = false, true
	snap := brokerwide(0, stopping)
	expect(t, "replicas", newRig(trigger.Settings{}).read(snap, deployment("a")).Replicas, 1)
	expect(t, "replicas without Kubernetes", newRig(trigger.Settings{}).read(snap, noKubernetes).Replicas, 1)
	expect(t, "active once its pod is deleted", newRig(trigger.Settings{}).read(snap, deployment("a").without("a")).Active, false)
}

func TestMaxWaitMeasuresOnlyTheWorkloadsOwnWorkers(t *testing.T) {
	r := newRig(trigger.Settings{MaxWait: trigger.WaitLimit{Default: 5 * time.Minute}})
	var d decision
	for second := range 60 {
		// Five slots start one job a second, while another workload starts a hundred.
		own, other := reporter("a", 5), reporter("other", 5)
		own.Begun, other.Begun = second, 100*second
		d = r.read(brokerwide(1000-second, own, other), deployment("a"))
	}
	if got := d.wait.jobSeconds; got < 4.5 || got > 5.5 {
		t.Errorf("a job takes 5 s, and was measured at %.1f s", got)
	}
}

func TestAQueueThatWorkersLeaveAloneAddsNoPods(t *testing.T) {
	snap := brokerwide(100, reporter("a", 0))
	expect(t, "reason", newRig(trigger.Settings{}).readFor(idleLasts+time.Second, snap, deployment("a")).Reason, Limited)
	snap.Queues[0].Held = 4
	expect(t, "replicas under a worker's own rate limit", newRig(trigger.Settings{}).readFor(idleLasts+time.Second, snap, deployment("a")).Replicas, 20)
}

func TestWorkerThatSignedOffIsNotOnALaterPodOfTheSameName(t *testing.T) {
	gone := reporter("a", 2)
	gone.SignedOff, gone.Listening = true, false
	for created, want := range map[time.Duration]int{-time.Hour: 1, time.Second: 0} {
		target := deployment("a").with(func(t *Target) { t.Pods[0].Created = epoch.Add(created) })
		expect(t, "workers", len(newRig(trigger.Settings{}).read(brokerwide(0, gone), target).Snapshot.Workers), want)
	}
}

func TestJobsOfAWorkerThatSignedOffAreNotKnownToAge(t *testing.T) {
	stopping := reporter("a", 2)
	stopping.SignedOff, stopping.Listening, stopping.ReportedAt = true, false, epoch.Add(5*time.Second)
	d := newRig(trigger.Settings{}).readFor(time.Minute, brokerwide(0, stopping), deployment("a"))
	expect(t, "the oldest job", d.OldestJob, 5*time.Second)
}
