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
	restarted := target.withPod("a", func(p *Pod) { p.Restarts++ })
	expect(t, "active once it has restarted", r.read(gone, restarted).Active, false)
}

func TestSilentPodThatOnceRestartedIsProtectedByANewReplica(t *testing.T) {
	silent := edit(snapshot(0), func(s *scalers.Snapshot) { s.Silent = []string{"a"} })
	target := deployment("a").withPod("a", func(p *Pod) { p.Restarts = 1 })
	expect(t, "active", newRig(trigger.Settings{}).read(silent, target).Active, true)
}

func TestUnreadTriggerDoesNotKeepABusyPodUnprotected(t *testing.T) {
	target := deployment("a b c").withMarks("a", Marks{Cost: costIdle}).withMarks("c", Marks{Pin: true})
	d := newRig(trigger.Settings{ProtectNodes: true}).read(snapshot(0, busy("a"), worker("b"), worker("c")), target, Assessment{})
	for i, want := range []Marks{{Pin: true}, {}, {Pin: true}} {
		expect(t, d.Pods[i].Pod.Name, d.Pods[i].Want, want)
	}
}
