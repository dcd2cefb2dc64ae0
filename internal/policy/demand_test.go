package policy

import (
	"testing"
	"time"

	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

func TestSmoothingAveragesTheBacklogOnlyOnTheWayUp(t *testing.T) {
	r := newRig(trigger.Settings{Smoothing: time.Minute, JobsPerPod: 10})
	r.readFor(10*time.Minute, snapshot(0), Target{})

	d := r.read(snapshot(600), Target{})
	expect(t, "on waking", d.Summary(), "wants 1 replica: 600 jobs wait, but the backlog averaged 1 over 1m0s (10 a pod).")
	expect(t, "halfway through the window", r.readFor(30*time.Second, snapshot(600), Target{}).Replicas, 30)
	expect(t, "after the window", r.readFor(32*time.Second, snapshot(600), Target{}).Replicas, 60)
	expect(t, "once the spike has passed", r.read(snapshot(20), Target{}).Replicas, 2)
}

func TestClearWithin(t *testing.T) {
	ab := deployment("a b")
	backlog := func(n int) scalers.Snapshot { return snapshot(n-2, busy("a"), busy("b")) }
	for name, tc := range map[string]struct {
		target          Target
		shrink, seconds int // the backlog starts at 1,000 and shrinks by so much each second
		summary         string
	}{
		"measures first":                   {ab, 2, 15, "wants 2 replicas: 2 jobs are running and 970 wait, and it is measuring how fast the pods clear them."},
		"asks for the pods that clear it":  {ab, 2, 16, "wants 10 replicas: 2 jobs are running and 968 wait, which that many clear within 1m40s."},
		"does the same without Kubernetes": {noKubernetes, 2, 16, "wants 10 replicas: 2 jobs are running and 968 wait, which that many clear within 1m40s."},
		"does not compound as pods start": {
			ab.with(func(t *Target) { t.Replicas = 10 }), 2, 30, "wants 10 replicas: 2 jobs are running and 940 wait, which that many clear within 1m40s.",
		},
		"does not scale in on a backlog": {ab, 40, 16, "wants 2 replicas: 2 jobs are running and 398 wait, which that many clear within 1m40s."},
		"gives up on one that stays":     {ab, 0, 31, "wants 200 replicas: 2 jobs are running and 998 wait (5 a pod)."},
		"gives up on one that grows":     {ab, -1, 31, "wants 206 replicas: 2 jobs are running and 1028 wait (5 a pod)."},
		"does not wait at zero":          {Target{}, 0, 1, "wants 200 replicas: 998 jobs wait (5 a pod)."},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(trigger.Settings{ClearWithin: 100 * time.Second})
			var d decision
			for second := range tc.seconds {
				d = r.read(backlog(1000-second*tc.shrink), tc.target)
			}
			expect(t, "summary", d.Summary(), tc.summary)
		})
	}
}
