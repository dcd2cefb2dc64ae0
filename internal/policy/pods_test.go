package policy

import (
	"testing"
	"time"

	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

func TestWorkersAreTracedToPods(t *testing.T) {
	pods := deployment("web-1 web-10")
	sharing := pods.withPod("web-10", func(p *Pod) { p.IPs = []string{"ip-web-1"} })
	for name, tc := range map[string]struct {
		worker scalers.Worker
		target Target
		want   string
	}{
		"by hostname":                 {scalers.Worker{Host: "web-10"}, pods, "web-10"},
		"by qualified hostname":       {scalers.Worker{Host: "web-1.shop.svc"}, pods, "web-1"},
		"by name on the host network": {scalers.Worker{Host: "web-1"}, pods.withPod("web-1", func(p *Pod) { p.Hostname, p.IPs = "", nil }), "web-1"},
		"by address":                  {scalers.Worker{Address: "ip-web-1"}, pods, "web-1"},
		"by a name in its label":      {scalers.Worker{Address: "proxy", Label: "celery@web-10#2"}, pods, "web-10"},
		"not by part of a name":       {scalers.Worker{Label: "myweb-1 web-100"}, pods, ""},
		"not by a shared address":     {scalers.Worker{Address: "ip-web-1"}, sharing, ""},
		"to the heir of an address":   {scalers.Worker{Address: "ip-web-1"}, sharing.without("web-1"), "web-10"},
		"not by nothing":              {scalers.Worker{}, pods.withPod("web-1", func(p *Pod) { p.Hostname = "" }), ""},
	} {
		t.Run(name, func(t *testing.T) {
			tc.worker.Jobs = []scalers.Job{jobs(1)}
			d := newRig(trigger.Settings{}).read(snapshot(0, tc.worker), tc.target)
			expect(t, "pod", names(d, func(v podDecision) bool { return v.Load.Jobs > 0 }), tc.want)
		})
	}
}

func TestAPodsLoadIsTheSumOfItsWorkers(t *testing.T) {
	d := newRig(trigger.Settings{}).read(snapshot(0, worker("a", jobs(2)), worker("a", job(time.Hour))), deployment("a"))
	expect(t, "load", d.Pods[0].Load, Load{State: Busy, Jobs: 3, Slots: 10, Oldest: epoch.Add(-time.Hour)})
}

func TestStrangersStayStrangersWhileANewPodStarts(t *testing.T) {
	snap := snapshot(0, worker("a"), busy("other"))
	r := newRig(trigger.Settings{})
	r.read(snap, deployment("a"))
	expect(t, "running", r.read(snap, deployment("a b")).Running, 0)
	expect(t, "running, with no memory", newRig(trigger.Settings{}).read(snap, deployment("a b")).Running, 1)
}

func TestTheLastReportOfADeletedPodCountsForNothing(t *testing.T) {
	snap := snapshot(0, busy("old"))
	r := newRig(trigger.Settings{})
	r.read(snap, deployment("old new").without("old"))
	expect(t, "running", r.read(snap, deployment("new")).Running, 0)
}

func TestJobsProtectTheirPodBetweenProtectAfterAndProtectUntil(t *testing.T) {
	earlier := func(j scalers.Job) scalers.Job { j.Earlier = true; return j }
	for name, tc := range map[string]struct {
		worker scalers.Worker
		want   State
	}{
		"not yet reported":       {unsure(worker("a")), Idle},
		"just too young":         {worker("a", job(58*time.Second)), Young},
		"just old enough":        {worker("a", job(59*time.Second)), Busy},
		"too old":                {worker("a", job(time.Hour)), Overdue},
		"one of each":            {worker("a", job(0), job(time.Minute), job(time.Hour)), Busy},
		"of unknown age":         {worker("a", scalers.Job{Count: 1, Selected: true}), Busy},
		"older than it looks":    {worker("a", earlier(job(0))), Busy},
		"too old however it was": {worker("a", earlier(job(time.Hour))), Overdue},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(trigger.Settings{ProtectAfter: time.Minute, ProtectUntil: time.Hour})
			expect(t, "state", r.read(snapshot(0, tc.worker), deployment("a")).Pods[0].Load.State, tc.want)
		})
	}
}

func TestASilentWorkerProtectsItsPod(t *testing.T) {
	ab := deployment("a b")
	restarted := ab.withPod("a", func(p *Pod) { p.Restarts++ })
	statefulSet := ab.with(func(t *Target) { t.NoReplicaSet = "it is a StatefulSet" })
	both, onlyB := snapshot(0, idlers("a b")...), snapshot(0, worker("b"))
	listed := func(snap scalers.Snapshot) scalers.Snapshot { snap.Silent = []string{"a"}; return snap }

	for name, tc := range map[string]struct {
		heard  bool
		until  time.Duration
		snap   scalers.Snapshot
		target Target
		want   State
	}{
		"after it was heard":                      {heard: true, snap: onlyB, target: ab, want: Silent},
		"when only the broker remembers it":       {snap: listed(onlyB), target: ab, want: Silent},
		"beside a worker that still reports":      {snap: listed(both), target: ab, want: Silent},
		"after a restart that may be a sidecar's": {heard: true, snap: listed(onlyB), target: restarted, want: Silent},
		"when nobody remembers it":                {snap: onlyB, target: ab, want: Silent},
		"not if it serves other queues":           {heard: true, snap: withClients(onlyB, "a", "b"), target: ab, want: Unsure},
		"not if the broker hides its workers":     {snap: scalers.Snapshot{Untraced: "no tag"}, target: ab, want: Unsure},
		"not if a proxy hides its address":        {snap: snapshot(0, proxied("1"), proxied("2")), target: ab, want: Unsure},
		"if a proxy has too few connections":      {snap: snapshot(0, proxied("1")), target: ab, want: Silent},
		"not once its successor reports":          {heard: true, snap: listed(both), target: restarted, want: Idle},
		"not if it was an earlier pod's":          {snap: listed(both), target: statefulSet, want: Idle},
		"until protectUntil":                      {heard: true, until: time.Minute, snap: onlyB, target: ab, want: Overdue},
		"until protectUntil beside another, too":  {until: time.Minute, snap: listed(both), target: ab, want: Overdue},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(trigger.Settings{ProtectUntil: tc.until})
			if tc.heard {
				r.read(both, ab)
			}
			d := r.readFor(3*time.Minute, tc.snap, tc.target)
			expect(t, "state", d.Pods[0].Load.State, tc.want)
			expect(t, "active", d.Active, tc.want == Silent)
		})
	}
}

func TestAnIdleWorkerThatSignsOffBeforeItsPodIsSeenToGoWakesNothing(t *testing.T) {
	r := newRig(trigger.Settings{})
	r.read(snapshot(0, worker("a")), deployment("a"))
	expect(t, "active", r.read(snapshot(0), deployment("a")).Active, false)
}

func TestDeletedPodsAreForgotten(t *testing.T) {
	r := newRig(trigger.Settings{})
	for _, pods := range []string{"a b c", "c d e", "f"} {
		r.read(snapshot(0), deployment(pods))
	}
	expect(t, "pods remembered", len(r.memory.ranks)+len(r.memory.triggers[0].risk.lastPods), 2)
}

func TestOnlyPodsThatAreCertainToGoFirstAreLetGo(t *testing.T) {
	abc := deployment("a b c")
	idle := Marks{Cost: costIdle}
	onlyAB := snapshot(0, busy("a"), worker("b"))
	oneBusy := snapshot(0, busy("a"), worker("b"), worker("c"))
	marked := abc.withMarks("b", idle).withMarks("c", idle)

	for name, tc := range map[string]struct {
		snap   scalers.Snapshot
		target Target
		kept   string
	}{
		"marked pods go":                       {oneBusy, marked, "a"},
		"an unmarked pod stays":                {oneBusy, abc.withMarks("b", idle), "a c"},
		"all stay while a busy pod is marked":  {oneBusy, marked.withMarks("a", idle), "a b c"},
		"all stay while a marked pod is vague": {snapshot(0, busy("a"), unsure(worker("b")), worker("c")), marked, "a b c"},
		"all stay behind a user's lower cost":  {oneBusy, marked.withPod("a", func(p *Pod) { p.Cost = -999 }), "a b c"},
		"an unscheduled pod goes":              {onlyAB, abc.withMarks("b", idle).withPhase("c", Unscheduled), "a"},
		"a marked pod that has stopped goes":   {onlyAB, marked.withPhase("c", Stopped), "a"},
		"a pod that may turn Ready stays":      {onlyAB, abc.withMarks("b", idle).withPhase("c", Pending), "a c"},
		"all stay while a pod boots":           {onlyAB, abc.withMarks("b", idle).withPhase("c", NotReady), "a b c"},
		"all stay while a pending pod may hold a job": {
			edit(onlyAB, func(s *scalers.Snapshot) { s.Queues[0].Running++ }), abc.withPhase("c", Pending), "a b c",
		},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, "kept", kept(newRig(trigger.Settings{}).readFor(time.Minute, tc.snap, tc.target)), tc.kept)
		})
	}
}

func TestAChangeIsReliedOnOnlyOnceTheReplicaSetHasSeenIt(t *testing.T) {
	snap := snapshot(0, busy("a"), worker("b"))
	after := deployment("a b").withMarks("b", Marks{Cost: costIdle})
	for name, before := range map[string]Target{
		"the idle pod was marked":   deployment("a b"),
		"the busy pod was unmarked": after.withMarks("a", Marks{Cost: costIdle}),
		"the busy pod turned Ready": after.withPhase("a", NotReady),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(trigger.Settings{})
			r.readFor(time.Minute, snap, before)
			d := r.readFor(cacheLag, snap, after)
			expect(t, "at first", d.Summary(), "wants 2 replicas: 1 pod is busy, 1 is not yet first in line to go, and 1 job is running.")
			expect(t, "replicas then", r.read(snap, after).Replicas, 1)
		})
	}
}
