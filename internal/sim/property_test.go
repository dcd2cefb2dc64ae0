package sim

import (
	"flag"
	"log"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/busyhold/busyhold/internal/trigger"
)

// TestMain makes every run try the same workloads, unless flags ask for others.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}

func oneOf[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

func between(t *rapid.T, label string, least, most int) int {
	return rapid.IntRange(least, most).Draw(t, label)
}

// busyFor is the time within which work arrives and incidents begin.
const busyFor = 120

var bursts = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) burst {
	b := burst{At: busyFor - between(t, "before the end", 0, busyFor), Jobs: between(t, "jobs", 1, 6), Takes: oneOf(t, "takes", 90, 25, 45, 8, 1)}
	if b.Takes == 1 {
		b.Jobs, b.Lasts = 1, between(t, "lasts", 0, 60)
	}
	b.At = (b.At * 37) % busyFor // rapid favours the ends of a range
	b.Mute = b.Takes == 90 && oneOf(t, "mute", false, false, true)
	b.Queue = oneOf(t, "queue", 0, 1)
	return b
}), 1, 4)

var incidents = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) incident {
	return incident{
		Kind:  oneOf(t, "kind", restart, cron, badImage, patchesFail, notReady, rollout, eviction, brokerDown, partition, apiAway),
		Pods:  oneOf(t, "pods", 8, 4),
		At:    between(t, "at", 0, busyFor) * 37 % busyFor,
		Lasts: oneOf(t, "lasts", 3, 20, 1, 70, 200),
	}
}), 0, 4)

func workloads(broker brokerKind, kubernetes bool) *rapid.Generator[scenario] {
	return rapid.Custom(func(t *rapid.T) scenario {
		s := scenario{
			Seed: rapid.Uint64().Draw(t, "seed"),
			Settings: trigger.Settings{
				ScaleIn:        oneOf(t, "scaleIn", trigger.Auto, trigger.Auto, trigger.Auto, trigger.Hold, trigger.LeastBusy),
				JobsPerPod:     oneOf(t, "jobsPerPod", 5, 1, 2, 0.7),
				ActivationJobs: oneOf(t, "activationJobs", 0.0, 0, 0, 2),
				ProtectUntil:   oneOf(t, "protectUntil", 0, 0, 0, 70*time.Second),
				ProtectNodes:   oneOf(t, "protectNodes", trigger.PinLongJobs, trigger.PinAlways, trigger.PinNever),
			},
			Broker: broker, Slots: oneOf(t, "slots", 1, 2, 5), NoKubernetes: !kubernetes,
			Pods: oneOf(t, "pods", 6, 0, 3, 1), MaxPods: oneOf(t, "maxPods", 6, 8, 12),
			SlowStart: oneOf(t, "slowStart", 0, 3, 12), Grace: oneOf(t, "grace", 5, 30, 120),
			Scalers: oneOf(t, "scalers", 1, 1, 2),
			ViewLag: between(t, "viewLag", 0, 1), CacheLag: between(t, "cacheLag", 0, 2),
			ActLag: between(t, "actLag", 0, 1), PatchLag: between(t, "patchLag", 0, 3),
			Push: rapid.Bool().Draw(t, "push"), Poll: oneOf(t, "poll", 1, 5, 30), Cooldown: oneOf(t, "cooldown", 30, 0),
			Window: oneOf(t, "window", 0, 0, 30, 60), Behavior: oneOf(t, "behavior", true, true, false),
			Bursts: bursts.Draw(t, "bursts"), Incidents: incidents.Draw(t, "incidents"),
		}
		s.Settings.JobsPerPodGiven = oneOf(t, "jobsPerPodGiven", true, false)
		s.SecondTrigger = oneOf(t, "secondTrigger", false, true)
		s.Settings.MaxWait.Default = oneOf(t, "maxWait", 0, 0, time.Minute, 5*time.Minute)
		s.Settings.LongestJob = oneOf(t, "longestJob", 0, 0, 100*time.Second)
		s.MinPods = min(s.Pods, oneOf(t, "minPods", 0, 1))
		if !broker.hasHeartbeats() {
			s.Tracing = oneOf(t, "tracing", byAddress, byLabel, byAddress, byNothing)
			s.LateStatistics = oneOf(t, "lateStatistics", false, false, true)
		}
		if kubernetes {
			s.StatefulSet = oneOf(t, "statefulSet", false, false, false, false, true)
			s.PodsNotFound = oneOf(t, "podsNotFound", false, false, false, false, false, true)
			s.Strangers = oneOf(t, "strangers", 0, 0, 0, 1)
		}
		s.keepToWhatIsPromised()
		return s
	})
}

// keepToWhatIsPromised leaves out what the docs say cannot be known.
func (s *scenario) keepToWhatIsPromised() {
	// Without pods to look at, a replica knows only the silent workers that it has heard.
	seesPods := !s.NoKubernetes && !s.PodsNotFound
	mayMissAWorker := slices.ContainsFunc(s.Incidents, func(i incident) bool { return i.Kind == restart || i.Kind == partition || i.Kind == brokerDown })
	mayMissAWorker = mayMissAWorker || s.Broker == celery // its heartbeats are not stored
	for i := range s.Bursts {
		s.Bursts[i].Mute = s.Bursts[i].Mute && s.Broker.hasHeartbeats() && (seesPods || !mayMissAWorker)
		s.Bursts[i].Queue %= s.triggers()
	}
	has := func(kind incidentKind) bool {
		return slices.ContainsFunc(s.Incidents, func(i incident) bool { return i.Kind == kind })
	}
	// Out of sight, pods that something else adds cannot be counted: cron's, or those that an HPA with no behavior adds by itself.
	if s.NoKubernetes || has(cron) || !s.Behavior {
		s.Incidents = slices.DeleteFunc(s.Incidents, func(i incident) bool { return i.Kind == apiAway })
	}
}

func TestPromisesHold(t *testing.T) {
	for _, broker := range allBrokers {
		for name, kubernetes := range map[string]bool{"with Kubernetes": true, "without": false} {
			t.Run(string(broker)+" "+name, func(t *testing.T) {
				t.Parallel()
				generator := workloads(broker, kubernetes)
				rapid.Check(t, func(t *rapid.T) { play(t, generator.Draw(t, "scenario"), hooks{}) })
			})
		}
	}
}

// play runs a scenario in which no promise may be broken.
func play(t rapid.TB, s scenario, h hooks) outcome {
	t.Helper()
	o := run(s, h)
	if o.broken != nil {
		t.Fatalf("%s\n%s\n%#v", o.broken, o.course(), s)
	}
	return o
}
