package policy

import (
	"testing"
	"time"

	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

func TestHoldFollowsTheFleet(t *testing.T) {
	// oneJob has a busy host, a, and the idle ones named.
	oneJob := func(hosts string) scalers.Snapshot { return snapshot(0, append(idlers(hosts), busy("a"))...) }
	rollout := func(replicas int) Target {
		return deployment("a b c").with(func(t *Target) { t.Replicas, t.Rollout = replicas, true })
	}
	hidden := func(running int) scalers.Snapshot {
		return scalers.Snapshot{Queues: []scalers.Queue{{Running: running}}, Untraced: "channels are hidden"}
	}
	// connections has a busy one, at address a, and the idle ones named.
	connections := func(addresses ...string) scalers.Snapshot {
		workers := []scalers.Worker{{ID: "a", Address: "a", Listening: true, Jobs: []scalers.Job{jobs(1)}}}
		for _, address := range addresses {
			workers = append(workers, scalers.Worker{ID: address, Address: address, Listening: true})
		}
		return snapshot(0, workers...)
	}
	blind := noKubernetes

	type step struct {
		seconds  int
		snap     scalers.Snapshot
		target   Target
		replicas int
	}
	for name, steps := range map[string][]step{
		"to wherever Kubernetes has it":            {{1, oneJob("b c"), deployment("a b c"), 3}, {1, oneJob("b"), deployment("a b"), 2}},
		"not up with a rollout's surge":            {{1, oneJob("b c"), rollout(10), 10}, {60, oneJob("b c"), rollout(11), 10}},
		"up with what else adds pods in a rollout": {{1, oneJob("b c"), rollout(3), 3}, {1, oneJob("b c"), rollout(4), 4}},
		"up with demand in a rollout": {
			{1, oneJob("b c"), deployment("a b c"), 3}, {1, snapshot(24, busy("a")), rollout(3), 5}, {60, oneJob("b c"), rollout(5), 5},
		},
		"through a loss of Kubernetes":             {{1, oneJob("b"), deployment("a b c"), 3}, {600, oneJob("b"), blind, 3}},
		"by hosts, not processes":                  {{1, oneJob("a b b"), blind, 2}},
		"until the work ends":                      {{600, oneJob("b c"), blind, 3}, {1, snapshot(0, idlers("a b c")...), blind, 0}},
		"not to hosts that may be a surge":         {{1, oneJob("b"), blind, 2}, {60, oneJob("b c d"), blind, 2}},
		"to hosts that came on their own and stay": {{1, oneJob("b"), blind, 2}, {600, oneJob("b c d"), blind, 4}, {62, oneJob("b c d e"), blind, 5}},
		"not again if holding them brought more":   {{1, oneJob("b"), blind, 2}, {62, oneJob("b c"), blind, 3}, {900, oneJob("b c d"), blind, 3}},
		"to hosts that demand brought":             {{2, snapshot(14, busy("a")), blind, 3}, {60, oneJob("b c d"), blind, 3}},
		"not to a spike that brought none":         {{2, snapshot(99, busy("a")), blind, 20}, {1, oneJob(""), blind, 1}},
		"to a lesser spike after a greater": {
			{2, snapshot(99, busy("a")), blind, 20}, {290, snapshot(14, busy("a")), blind, 3}, {20, oneJob(""), blind, 1}, {1, oneJob("b c"), blind, 3},
		},
		"down when a host stays away": {{1, oneJob("b c"), blind, 3}, {60, oneJob("b"), blind, 3}, {2, oneJob("b"), blind, 2}},
		"not down while hosts are replaced": {
			{1, oneJob("b c d"), blind, 4}, {40, oneJob("c d"), blind, 4}, {40, oneJob("d"), blind, 4}, {40, oneJob("e f"), blind, 4},
		},
		"through an outage that hides busy workers": {{1, oneJob("b c"), blind, 3}, {20, recovering(snapshot(0)), blind, 3}},
		"through an outage that hides idle workers": {{1, snapshot(0, idlers("a b c")...), blind, 0}, {20, recovering(snapshot(0)), blind, 3}},
		"to connections behind a proxy that demand brought": {
			{2, snapshot(9, proxied("1", jobs(1))), blind, 2}, {1, snapshot(0, proxied("1", jobs(1)), proxied("2"), proxied("3")), blind, 2},
		},
		"to connections that show soon after the work began, but not to a later surge": {
			{15, connections(), blind, 1}, {10, connections("b", "c"), blind, 3}, {50, connections("b", "c", "d"), blind, 3},
		},
		"to connections that show soon after the first job, although doubt came long before": {
			{60, scalers.Snapshot{Workers: []scalers.Worker{{ID: "a", Address: "a", Listening: true, Unsure: true}}}, blind, 1},
			{2, connections(), blind, 1}, {1, connections("b", "c"), blind, 3},
		},
		"not to a surge that takes the place of the first connections": {
			{1, connections("b", "c"), blind, 3}, {600, connections(), blind, 1}, {50, connections("d"), blind, 1},
		},
		"not to the jobs of workers that have yet to show": {
			{1, scalers.Snapshot{Queues: []scalers.Queue{{Running: 14}}}, blind, 3}, {1, oneJob(""), blind, 1},
		},
		"by the most jobs running, where workers are hidden": {{1, hidden(14), blind, 3}, {600, hidden(1), blind, 3}, {1, hidden(0), blind, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(trigger.Settings{ScaleIn: trigger.Hold})
			for i, s := range steps {
				if d := r.readFor(time.Duration(s.seconds)*time.Second, s.snap, s.target); d.Replicas != s.replicas {
					t.Fatalf("step %d: %s Want %d.", i, d.Summary(), s.replicas)
				}
			}
		})
	}
}
