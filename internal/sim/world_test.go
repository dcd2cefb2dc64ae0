package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/busyhold/busyhold/internal/policy"
	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

// A scenario is all that decides a run. Its times are in seconds.
type scenario struct {
	Seed     uint64 // breaks ties and spreads delays
	Settings trigger.Settings

	// SecondTrigger reads a second queue, which the same workers serve.
	SecondTrigger bool

	Broker brokerKind
	// LateStatistics makes RabbitMQ's statistics four times as late as by default.
	LateStatistics bool
	Tracing        tracing
	Slots          int // jobs that a worker runs at once
	// SlotsAreKnown means that busyhold starts from a checkpoint that has them, and nothing else.
	SlotsAreKnown bool
	Strangers     int // workers of another workload on the same queue

	NoKubernetes, StatefulSet bool
	// PodsNotFound shows busyhold the replicas, and none of their pods.
	PodsNotFound           bool
	Pods, MinPods, MaxPods int
	// A pod takes up to SlowStart more than the least for each step of starting.
	SlowStart, Grace int
	// Boot is how much longer every pod takes, and SurgePercent a rollout's maxSurge, if more than one pod.
	Boot, SurgePercent int

	Scalers int // replicas of busyhold
	// ViewLag is how far busyhold's cache trails the API server, CacheLag how
	// far the ReplicaSet's does, and ActLag how long that takes to see a new count.
	ViewLag, CacheLag, ActLag, PatchLag int

	Push           bool
	Poll, Cooldown int
	// Window is the HPA's scale-down stabilization.
	Window   int
	Behavior bool
	// AtOnce is a scale-up policy with no limit on a step.
	AtOnce bool
	// KEDAsOwn puts KEDA's trigger for the broker in busyhold's place, with jobsPerPod as its target.
	KEDAsOwn bool

	Bursts    []burst
	Incidents []incident
	Traffic   *traffic
}

// traffic is jobs that arrive at random.
type traffic struct {
	lasts int
	// at returns how long each job takes that arrives in that second.
	at func(second int, r *rand.Rand) []float64
	// steps is how often in a second a worker can finish a job and take another.
	steps int
}

// A burst pushes Jobs at once, and again each second for Lasts more seconds.
type burst struct {
	At, Lasts, Jobs, Takes int
	Queue                  int
	Mute                   bool // such a job stops its worker's heartbeat
}

type incident struct {
	Kind      incidentKind
	At, Lasts int
	Pods      int // that cron asks for
}

type incidentKind string

const (
	brokerDown  incidentKind = "the broker is down"
	partition   incidentKind = "busyhold cannot reach the broker"
	patchesFail incidentKind = "patches fail"
	notReady    incidentKind = "a pod is not Ready"
	rollout     incidentKind = "a rollout"
	badImage    incidentKind = "a rollout is stuck"
	cron        incidentKind = "a cron trigger is active"
	eviction    incidentKind = "a node is consolidated"
	apiAway     incidentKind = "busyhold cannot reach the API server"
	restart     incidentKind = "a replica of busyhold restarts"
)

// Hooks let a test watch the policy, or break it from the outside.
type hooks struct {
	before func(*world, *scalers.Reading, *policy.Target)
	after  func(*world, *reading)
	second func(*world)
}

// horizon is how long after the last push a run may take to come to rest.
const horizon = 3600

// long is a time before everything.
const long = -1000

func clock(second int) time.Time { return time.Unix(2e9+int64(second), 0) }

func seconds(d time.Duration) int { return int(d / time.Second) }

type world struct {
	scenario
	hooks
	now int
	// arrivals is apart, so that every scaler meets the same jobs.
	rand, arrivals *rand.Rand

	cluster    cluster
	broker     broker
	scalers    []*scaler
	autoscaler autoscaler

	// stirredAt is when anything last happened that the policy may react to.
	stirredAt int
	// recoveredAt is when the broker could last not be read.
	recoveredAt int
	// troubledAt is when busyhold was last down, or cut off from anything.
	troubledAt int

	outcome
}

// An outcome is what a run came to.
type outcome struct {
	broken *breach // the first
	// interrupted counts the jobs that were running on a pod when it was scaled away.
	interrupted, writes int
	replicas            []int // for each second

	// killed counts the jobs that outlasted their pod's grace period.
	killed      int
	podsStarted int
	podSeconds  int
	slotSeconds float64
	waits       map[int]int // how many jobs waited each whole number of seconds
}

func run(s scenario, h hooks) outcome {
	w := &world{scenario: s, hooks: h, rand: rand.New(rand.NewPCG(s.Seed, 0)), recoveredAt: long}
	w.waits, w.arrivals = map[int]int{}, rand.New(rand.NewPCG(s.Seed, 1))
	w.startCluster()
	w.autoscaler = autoscaler{activeAt: long, answeredAt: long, syncAt: w.upTo(hpaPeriod - 1)}
	for range s.Scalers {
		w.scalers = append(w.scalers, w.newScaler(0))
	}

	end := 0
	for _, b := range s.Bursts {
		end = max(end, b.At+b.Lasts)
	}
	for _, i := range s.Incidents {
		end = max(end, i.At+i.Lasts)
	}
	if s.Traffic != nil {
		end = max(end, s.Traffic.lasts)
	}
	for ; w.broken == nil && (w.now <= end || !w.atRest()); w.now++ {
		if w.now == end+horizon {
			w.breach(finishedMeansGone, "the workload never came to rest")
		}
		w.step()
	}
	return w.outcome
}

func (w *world) step() {
	w.startIncidents()
	w.runPods()
	w.runJobs()
	for _, s := range w.scalers {
		w.landPatches(s)
	}
	w.publish()
	for _, s := range w.scalers {
		if w.KEDAsOwn {
			w.readLength(s)
		} else {
			w.read(s)
		}
	}
	w.runKEDA()
	w.runHPA()
	w.runDeployment()

	w.replicas = append(w.replicas, w.cluster.replicas)
	if w.second != nil {
		w.second(w)
	}
}

func (w *world) startIncidents() {
	for _, i := range w.Incidents {
		if w.now < i.At || w.now > i.At+i.Lasts {
			continue
		}
		w.stirredAt = w.now
		if slices.Contains([]incidentKind{brokerDown, partition, patchesFail, apiAway, restart}, i.Kind) {
			w.troubledAt = w.now
		}
		if w.now > i.At {
			continue
		}
		switch i.Kind {
		case rollout, badImage:
			w.cluster.generation++
		case notReady:
			if pods := w.cluster.pods; len(pods) > 0 {
				p := pods[w.upTo(len(pods)-1)]
				p.sickAt, p.wellAt = w.now, w.now+i.Lasts
			}
		case eviction:
			w.consolidate()
		case restart:
			w.scalers[w.upTo(len(w.scalers)-1)] = w.newScaler(w.now + i.Lasts)
		default:
		}
	}
}

func (w *world) during(kind incidentKind) bool {
	for _, i := range w.Incidents {
		if i.Kind == kind && w.now >= i.At && w.now < i.At+i.Lasts {
			return true
		}
	}
	return false
}

// atRest reports whether the work is done and the pods have gone.
func (w *world) atRest() bool {
	return w.finished() && !w.during(cron) && w.cluster.replicas <= w.MinPods
}

// GoString leaves out the settings that the model has no use for.
func (s scenario) GoString() string {
	type plain scenario
	t := s.Settings
	s.Settings = trigger.Settings{}
	_, rest, _ := strings.Cut(fmt.Sprintf("%+v", plain(s)), "SecondTrigger")
	return fmt.Sprintf("seed %d, %s, jobsPerPod %v, activationJobs %v, protectUntil %s, protectNodes %v, longestJob %s, maxWait %s, SecondTrigger%s",
		s.Seed, t.ScaleIn, t.JobsPerPod, t.ActivationJobs, t.ProtectUntil, t.ProtectNodes, t.LongestJob, t.MaxWait.Default, rest)
}

func (s *scenario) triggers() int {
	if s.SecondTrigger {
		return 2
	}
	return 1
}

func (w *world) upTo(n int) int { return w.rand.IntN(n + 1) }

// course gives the replica count wherever it changed.
func (o outcome) course() string {
	var b strings.Builder
	for second, n := range o.replicas {
		if second == 0 || n != o.replicas[second-1] {
			fmt.Fprintf(&b, " %ds:%d", second, n)
		}
	}
	return "replicas" + b.String()
}
