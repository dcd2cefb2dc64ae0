package policy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

// fleetOf has n pods, every other one busy. identify says how the broker knows a pod's worker.
func fleetOf(n int, identify func(*scalers.Worker)) (scene, Target) {
	var hosts strings.Builder
	for i := range n {
		fmt.Fprintf(&hosts, "worker-7d9c5b6f8d-%05d ", i)
	}
	workers := idlers(hosts.String())
	for i := range workers {
		if identify(&workers[i]); i%2 == 0 {
			workers[i].Jobs = []scalers.Job{job(time.Minute), job(time.Second)}
		}
	}
	return queue(0, workers...), deployment(hosts.String())
}

func byHost(*scalers.Worker)      {}
func byAddress(w *scalers.Worker) { w.Host, w.Address = "", "ip-"+w.Host }
func byLabel(w *scalers.Worker)   { w.Host, w.Address, w.Label = "", "proxy", "celery@"+w.Host }
func byNothing(w *scalers.Worker) {
	w.Host, w.Address, w.Label = "", "proxy", "a connection name without the pod's"
}

func BenchmarkOneReading(b *testing.B) {
	run := func(name string, seen scene, t Target) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			r := newRig(trigger.Settings{})
			for b.Loop() {
				r.plan(seen, t)
			}
		})
	}
	run("asleep", queue(0), Target{})
	seen, t := fleetOf(100, byHost)
	run("100 workers without Kubernetes", seen, noKubernetes)
	run("100 workers by hostname", seen, t)
	seen, t = fleetOf(100, byAddress)
	run("100 workers by address", seen, t)
	seen, t = fleetOf(100, byLabel)
	run("100 workers by label", seen, t)
	seen, t = fleetOf(100, byNothing)
	run("100 workers untraced", seen, t)
}

// BenchmarkThousandTriggers reports the share of a core that two readings a
// second take, with 900 triggers asleep, 80 of 5 workers and 20 of 100.
func BenchmarkThousandTriggers(b *testing.B) {
	type workload struct {
		*rig
		seen   scene
		target Target
	}
	var all []workload
	for _, kind := range []struct{ count, workers int }{{900, 0}, {80, 5}, {20, 100}} {
		for range kind.count {
			seen, t := fleetOf(kind.workers, byHost)
			all = append(all, workload{newRig(trigger.Settings{}), seen, t})
		}
	}
	b.ReportAllocs()
	for b.Loop() {
		for _, w := range all {
			w.plan(w.seen, w.target)
		}
	}
	b.ReportMetric(2*b.Elapsed().Seconds()/float64(b.N), "cores")
}
