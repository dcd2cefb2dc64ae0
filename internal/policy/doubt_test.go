package policy

import (
	"testing"
	"time"

	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

func TestLongHoldThatIsStillBeingFedIsNotOverdue(t *testing.T) {
	r := newRig(trigger.Settings{ProtectUntil: 30 * time.Minute})
	held := job(time.Hour)
	held.Renewed = epoch
	snap := snapshot(0, worker("a", held))
	expect(t, "active just after a delivery", r.read(snap, deployment("a")).Active, true)
	expect(t, "active long after it", r.readFor(31*time.Minute, snap, deployment("a")).Active, false)
}

func TestHoldWithoutKubernetesKeepsConsumersThatItCannotSeeListening(t *testing.T) {
	var pollers []scalers.Worker
	for _, id := range []string{"a", "b", "c", "d", "e"} {
		pollers = append(pollers, scalers.Worker{ID: id, Address: id, Jobs: []scalers.Job{jobs(1)}})
	}
	for name, hide := range map[string]func(*scalers.Snapshot){
		"basic.get":         func(*scalers.Snapshot) {},
		"no monitoring tag": func(s *scalers.Snapshot) { s.Workers, s.Untraced = nil, "no tag" },
	} {
		r := newRig(trigger.Settings{JobsPerPod: 20})
		r.readFor(time.Minute, edit(snapshot(95, pollers...), hide), noKubernetes)
		expect(t, name, r.readFor(time.Hour, edit(snapshot(0, pollers...), hide), noKubernetes).Replicas, 5)
	}
}

func TestSilentPodStaysProtectedWhileTheAPIServerIsAway(t *testing.T) {
	r, target := newRig(trigger.Settings{}), deployment("a b")
	r.read(snapshot(0, busy("a"), worker("b")), target)
	gone := snapshot(0, worker("b"))
	r.read(gone, target)
	expect(t, "replicas", r.readFor(10*time.Minute, gone, Target{Unknown: "away"}).Replicas, 2)
	expect(t, "active once it has stopped", r.read(gone, target.withPhase("a", Stopped)).Active, false)
}

func TestSilentPodThatOnceRestartedIsProtectedByANewReplica(t *testing.T) {
	silent := edit(snapshot(0), func(s *scalers.Snapshot) { s.Silent = []string{"a"} })
	target := deployment("a").withPod("a", func(p *Pod) { p.Restarts = 1 })
	expect(t, "active", newRig(trigger.Settings{}).read(silent, target).Active, true)
}

func TestUnreadTriggerDoesNotKeepABusyPodUnprotected(t *testing.T) {
	target := deployment("a b c").withMarks("a", Marks{Cost: costIdle}).withMarks("c", Marks{Pin: true})
	d := newRig(trigger.Settings{ProtectNodes: trigger.PinAlways}).read(snapshot(0, busy("a"), worker("b"), worker("c")), target, unread)
	for i, want := range []Marks{{Pin: true}, {}, {Pin: true}} {
		expect(t, d.Pods[i].Pod.Name, d.Pods[i].Want, want)
	}
}

// Pod b takes a job that holds Ruby's lock. Its last heartbeat, which shows no job, lives for 60 s.
func TestReportOlderThanProtectAfterIsNotIdle(t *testing.T) {
	r := newRig(trigger.Settings{ProtectAfter: 15 * time.Second})
	snap, target := snapshot(0, busy("a"), unsure(worker("b"))), deployment("a b").withMarks("b", Marks{Cost: costIdle})
	expect(t, "kept after 14 s", kept(r.readFor(14*time.Second, snap, target)), "a")
	expect(t, "kept after 15 s", kept(r.read(snap, target)), "a b")
}

func TestLateCountsOlderThanProtectAfterKeepEveryPod(t *testing.T) {
	r := newRig(trigger.Settings{ProtectAfter: 15 * time.Second})
	snap := edit(snapshot(0, idlers("a b c")...), func(s *scalers.Snapshot) { s.Unsure, s.UnsureSince = true, epoch })
	expect(t, "replicas after 14 s", r.readFor(14*time.Second, snap, deployment("a b c")).Replicas, 1)
	expect(t, "replicas after 15 s", r.read(snap, deployment("a b c")).Replicas, 3)
}

func TestJobIsAsOldAsItMayBe(t *testing.T) {
	seenLate := job(0)
	seenLate.Earliest = epoch.Add(-time.Minute)
	d := newRig(trigger.Settings{ProtectAfter: time.Minute}).read(snapshot(0, worker("a", seenLate)), deployment("a"))
	expect(t, "state", d.Pods[0].Load.State, Busy)
}

func TestReplicasWhosePodsAreNotFoundAreHeldWhileTheyWork(t *testing.T) {
	for name, target := range map[string]Target{
		"none is found": {Replicas: 2},
		"one is found":  deployment("a").with(func(t *Target) { t.Replicas = 2 }),
	} {
		r := newRig(trigger.Settings{})
		expect(t, name, r.readFor(10*time.Minute, snapshot(0, worker("a"), busy("b")), target).Replicas, 2)
		expect(t, name+", and b is silent", r.read(withSilent(snapshot(0, worker("a")), busy("b")), target).Replicas, 2)
		expect(t, name+", and the work is done", r.read(snapshot(0, idlers("a b")...), target).Replicas, 0)
	}
}

func TestPodWithNoWorkerOnTheBrokerIsReportedAndKept(t *testing.T) {
	r := newRig(trigger.Settings{ProtectNodes: trigger.PinAlways})
	expect(t, "replicas at first", r.read(snapshot(0), deployment("a b")).Replicas, 2)
	d := r.readFor(workerBoots, snapshot(0), deployment("a b"))
	expect(t, "summary", d.Summary(), "wants 2 replicas: pod a is running but has no worker on this broker, so it may be busy on another.")
	expect(t, "marks", d.Pods[0].Want, Marks{})
}

func TestSilentPodOutlivesARestartOfTheScaler(t *testing.T) {
	target := deployment("a b").withMarks("a", Marks{Pin: true}).withMarks("b", Marks{Cost: costIdle})
	r, pruned := newRig(trigger.Settings{ProtectNodes: trigger.PinAlways}), snapshot(0, worker("b"))
	r.readFor(21*time.Second, recovering(pruned), target)
	for range 10 {
		d := r.readFor(30*time.Second, pruned, target)
		expect(t, "kept", kept(d), "a")
		expect(t, "node pinned", d.Pods[0].Want.Pin, true)
	}
}

func TestSilenceEndsWhileKubernetesIsUnknown(t *testing.T) {
	gone := snapshot(0, worker("b"))
	for name, tc := range map[string]struct {
		until time.Duration
		snap  scalers.Snapshot
	}{
		"the worker reports again": {0, snapshot(0, idlers("a b")...)},
		"protectUntil passes":      {5 * time.Minute, gone},
	} {
		r := newRig(trigger.Settings{ProtectUntil: tc.until})
		r.read(snapshot(0, busy("a"), worker("b")), deployment("a b"))
		r.read(gone, deployment("a b"))
		expect(t, name, r.readFor(6*time.Minute, tc.snap, Target{Unknown: "away"}).Replicas, 0)
	}
}

func TestSilentWorkerIsHeldForAnHourWithoutKubernetes(t *testing.T) {
	r := newRig(trigger.Settings{})
	r.read(snapshot(0, busy("a"), worker("b")), noKubernetes)
	silent := withSilent(snapshot(0, worker("b")), busy("a"))
	expect(t, "summary", r.readFor(59*time.Minute, silent, noKubernetes).Summary(),
		"wants 2 replicas: the worker on a has stopped reporting, and may be stuck in a job.")
	expect(t, "replicas after the hour", r.readFor(time.Minute, silent, noKubernetes).Replicas, 0)
}

func TestSilentWorkerCountsUnlessItIsKnownToHaveNoJob(t *testing.T) {
	sibling := scalers.Worker{ID: "a:2", Host: "a", Listening: true}
	sidecarRestarted := deployment("a").withPod("a", func(p *Pod) { p.Restarts++ })
	for name, tc := range map[string]struct {
		before, after scalers.Snapshot
		active        bool
	}{
		"another process of its pod reports": {snapshot(0, busy("a"), sibling), withSilent(snapshot(0, sibling), busy("a")), true},
		"a new process has taken its place":  {snapshot(0, busy("a")), withSilent(snapshot(0, sibling), busy("a")), false},
		"it was idle":                        {snapshot(1, worker("a"), sibling), withSilent(snapshot(0, sibling), worker("a")), false},
	} {
		for _, target := range []Target{sidecarRestarted, noKubernetes} {
			r := newRig(trigger.Settings{})
			r.read(tc.before, target)
			expect(t, name+" "+target.Unknown, r.readFor(10*time.Minute, tc.after, target).Active, tc.active)
		}
	}
}

func TestDoubtHasACauseAndATime(t *testing.T) {
	first := epoch.Add(time.Second)
	for cause, tc := range map[Cause]struct {
		snap  scalers.Snapshot
		since time.Time
	}{
		ReportPending:    {snapshot(0, unsure(worker("a"))), epoch},
		BrokerRecovering: {recovering(snapshot(0, worker("a"))), first},
		JobUnclaimed:     {edit(snapshot(0, worker("a")), func(s *scalers.Snapshot) { s.Queues[0].Running = 1 }), first},
		NoWorkerOnBroker: {snapshot(0), first},
		StoppedReporting: {edit(snapshot(0), func(s *scalers.Snapshot) { s.Silent = []string{"a"} }), first},
	} {
		d := newRig(trigger.Settings{}).readFor(time.Minute, tc.snap, deployment("a"))
		expect(t, "doubt", d.Pods[0].Load.Doubt, Doubt{cause, tc.since})
	}
}
