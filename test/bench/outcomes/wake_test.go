//go:build bench

package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/busyhold/busyhold/test/cluster"
	"github.com/busyhold/busyhold/test/testbed"
)

const (
	defaultPolling = 30 * time.Second
	pushesPerSeed  = 5
)

type waker struct {
	broker, name string
	worker       cluster.Worker
	scaling      cluster.Scaling
}

// busyhold comes first for each broker, because the table compares the others to the first.
var wakers = []waker{
	{"Redis", "busyhold", cluster.Sidekiq, cluster.Scaling{Polling: defaultPolling}},
	{"Redis", "KEDA, every 30 s (default)", cluster.Sidekiq, cluster.Scaling{KEDA: true, Polling: defaultPolling}},
	{"Redis", "KEDA, every 1 s", cluster.Sidekiq, cluster.Scaling{KEDA: true, Polling: time.Second}},
	{"RabbitMQ", "busyhold", cluster.RabbitMQ, cluster.Scaling{Polling: defaultPolling}},
	{"RabbitMQ", "KEDA over HTTP, every 30 s (default)", cluster.RabbitMQ, cluster.Scaling{KEDA: true, Polling: defaultPolling}},
	{"RabbitMQ", "KEDA over HTTP, every 1 s", cluster.RabbitMQ, cluster.Scaling{KEDA: true, Polling: time.Second}},
	{"RabbitMQ", "KEDA over AMQP, every 1 s", cluster.RabbitMQ, cluster.Scaling{
		KEDA: true, Polling: time.Second, Metadata: cluster.Metadata{"protocol": "amqp", "host": "", "hostFromEnv": "BROKER_URL"},
	}},
}

func TestWake(t *testing.T) {
	for seed := uint64(1); seed <= *seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			save(t, wakesFile, wakeAll(t, seed), func(w wake) bool { return w.Seed == seed })
		})
	}
}

// A sleeper is a Deployment at zero that gets one job.
type sleeper struct {
	waker
	*cluster.Workload
	at     time.Duration
	pushed time.Time
}

func wakeAll(t *testing.T, seed uint64) []wake {
	ns := cluster.NewNamespace(t)
	random := rand.New(rand.NewPCG(seed, 0))
	// Booting pods would take the cores from the pushes that follow.
	neverStart := func(pod *corev1.PodTemplateSpec) {
		pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/never"}}
	}
	var sleepers []*sleeper
	for range pushesPerSeed {
		for _, w := range wakers {
			deployed := ns.Deploy(cluster.Spec{Worker: w.worker, Name: fmt.Sprint("worker-", len(sleepers)), Edit: neverStart})
			deployed.ApplyScaling(w.scaling)
			// A whole polling interval, so that every phase of it is as likely.
			sleepers = append(sleepers, &sleeper{waker: w, Workload: deployed, at: between(random, 0, defaultPolling)})
		}
	}
	ns.Kubectl("wait", "scaledobjects", "--all", "--for=condition=Ready", "--timeout="+cluster.Patience.String())
	time.Sleep(settle)

	start := time.Now()
	for _, s := range slices.SortedFunc(slices.Values(sleepers), func(a, b *sleeper) int { return cmp.Compare(a.at, b.at) }) {
		time.Sleep(time.Until(start.Add(s.at)))
		if s.History().Peak() > 0 {
			t.Fatalf("%s woke %s before any job was pushed", s.name, s.Name)
		}
		s.pushed = time.Now()
		s.Push(cluster.Job{Name: "job"})
	}
	var wakes []wake
	for _, s := range sleepers {
		s.AwaitReplicas(1)
		took := s.History().Replicas[1].At.Sub(s.pushed)
		wakes = append(wakes, wake{Broker: s.broker, Seed: seed, Contender: s.name, Seconds: seconds(took), LoadAverage: testbed.LoadAverage(t)})
	}
	return wakes
}
