//go:build bench

package main

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/busyhold/busyhold/test/cluster"
)

// The benchmark runs at about ten times life: these are the defaults of
// Kubernetes and KEDA, divided by ten. Heartbeats, RabbitMQ's statistics and
// the booting of pods cannot be hurried.
const (
	shortGrace    = cluster.ShortGrace
	stabilization = 30 * time.Second
	cooldown      = 30 * time.Second
	scaleUpPeriod = 2 * time.Second
)

const (
	longGrace = 150 * time.Second
	// polling is the shortest interval that KEDA allows.
	polling = time.Second
	maxPods = 10
	// tunedPatience is short, since with the long grace period no job depends on it.
	tunedPatience = 10 * time.Second
)

type contender struct {
	name string
	// id names its Deployment and its queue.
	id       string
	grace    time.Duration
	keda     bool
	metadata cluster.Metadata
	// patience, if set, replaces the stabilization window and the cooldown.
	patience time.Duration
}

var contenders = []contender{
	{name: byDefault, id: "auto", grace: shortGrace},
	{name: hold, id: "hold", grace: shortGrace, metadata: cluster.Metadata{"scaleIn": "hold"}},
	{name: kedaShort, id: "keda-short", grace: shortGrace, keda: true},
	{name: kedaLong, id: "keda-long", grace: longGrace, keda: true},
	{name: leastBusy, id: "least-busy", grace: longGrace, metadata: cluster.Metadata{"scaleIn": "least-busy"}},
}

// sidekiqContenders add what each side can make of its settings: busyhold gives up
// some of its lead in waiting to save pods, and KEDA spends pods to shorten its waits.
var sidekiqContenders = append(slices.Clone(contenders),
	contender{name: tuned, id: "tuned", grace: longGrace, patience: tunedPatience, metadata: cluster.Metadata{"scaleIn": "least-busy", "jobsPerPod": "6"}},
	contender{name: kedaTuned, id: "keda-tuned", grace: longGrace, patience: tunedPatience, keda: true, metadata: cluster.Metadata{"listLength": "2"}},
)

// scaling has the workers' concurrency as its target, unless the metadata says otherwise.
func (c contender) scaling() cluster.Scaling {
	period := int32(scaleUpPeriod.Seconds())
	return cluster.Scaling{
		KEDA: c.keda, Metadata: c.metadata, Max: maxPods, Polling: polling, Cooldown: cmp.Or(c.patience, cooldown),
		Behavior: &autoscalingv2.HorizontalPodAutoscalerBehavior{
			ScaleUp: &autoscalingv2.HPAScalingRules{Policies: []autoscalingv2.HPAScalingPolicy{
				{Type: autoscalingv2.PodsScalingPolicy, Value: 4, PeriodSeconds: period},
				{Type: autoscalingv2.PercentScalingPolicy, Value: 100, PeriodSeconds: period},
			}},
			ScaleDown: &autoscalingv2.HPAScalingRules{StabilizationWindowSeconds: new(int32(cmp.Or(c.patience, stabilization).Seconds()))},
		},
	}
}

type workload struct {
	name        string
	worker      cluster.Worker
	concurrency int
	contenders  []contender
	arrivals    func(*rand.Rand) []arrival
}

// An arrival is a job that is pushed some time after the start.
type arrival struct{ at, takes time.Duration }

var workloads = []workload{
	{sidekiqBatch, cluster.Sidekiq, 5, sidekiqContenders, batch},
	{sidekiqPeak, cluster.Sidekiq, 5, append(slices.Clone(sidekiqContenders),
		contender{name: protectAfter, id: "protect-after", grace: longGrace, metadata: cluster.Metadata{"protectAfter": "15s"}},
	), peak},
	{rabbitMQJobs, cluster.RabbitMQ, 1, contenders, longJobs},
}

// batch is 50 jobs that a producer enqueues over 30 s. Three are far longer than the rest.
func batch(random *rand.Rand) []arrival {
	arrivals := make([]arrival, 50)
	for i := range arrivals {
		arrivals[i] = arrival{time.Duration(i) * 600 * time.Millisecond, between(random, 10*time.Second, 30*time.Second)}
	}
	for _, i := range random.Perm(len(arrivals))[:3] {
		arrivals[i].takes = between(random, 90*time.Second, 120*time.Second)
	}
	return arrivals
}

// peak is short jobs at random moments. Their rate climbs to 4 a second in 20 s,
// stays there for 30 s, and is 1.2 for the last 100 s.
func peak(random *rand.Rand) []arrival {
	const highest, steady = 4.0, 1.2
	var arrivals []arrival
	for at := 0.0; at < 150; at += random.ExpFloat64() / highest {
		rate := steady
		if at < 50 {
			rate = min(highest, steady+(highest-steady)*at/20)
		}
		if random.Float64() < rate/highest {
			arrivals = append(arrivals, arrival{time.Duration(at * float64(time.Second)), between(random, 2*time.Second, 8*time.Second)})
		}
	}
	return arrivals
}

// longJobs is ten jobs of very different lengths, one in every 4 s.
func longJobs(random *rand.Rand) []arrival {
	arrivals := make([]arrival, 10)
	for i := range arrivals {
		slot := time.Duration(i) * 4 * time.Second
		arrivals[i] = arrival{between(random, slot, slot+4*time.Second), between(random, 15*time.Second, 120*time.Second)}
	}
	return arrivals
}
