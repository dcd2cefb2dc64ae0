package sim

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/busyhold/busyhold/internal/trigger"
)

const (
	maxWait = 2 * time.Minute
	minute  = 60
)

// A workload is traffic at real timescales, for pods that take half a minute to start.
type workload struct {
	name    string
	traffic traffic
	deploys []int
	// If these are zero there are up to 50 pods of ten slots, and no job takes over 15 minutes.
	slots, maxPods int
	longestJob     time.Duration
}

var realWorkloads = []workload{
	{name: "peak", traffic: traffic{30 * minute, func(second int, r *rand.Rand) []float64 {
		if second/(10*minute) == 1 {
			return arrive(r, 50, 4)
		}
		return arrive(r, 10, 4)
	}, 1}},
	{name: "day", traffic: traffic{60 * minute, func(second int, r *rand.Rand) []float64 {
		return arrive(r, 35-30*math.Cos(2*math.Pi*float64(second)/(60*minute)), 2)
	}, 1}},
	{name: "batches", traffic: traffic{45 * minute, everyQuarterHour(400, 90), 1}},
	{name: "floods", traffic: traffic{45 * minute, everyQuarterHour(10_000, 0.2), 5}},
	{name: "long", traffic: traffic{60 * minute, func(_ int, r *rand.Rand) []float64 { return arrive(r, 0.1, 600) }, 1}},
	{name: "mixed", deploys: []int{15 * minute, 30 * minute, 45 * minute}, traffic: traffic{60 * minute, func(_ int, r *rand.Rand) []float64 {
		return append(arrive(r, 20, 1), arrive(r, 0.1, 300)...)
	}, 1}},
}

// arrive draws one second of a Poisson process.
func arrive(r *rand.Rand, aSecond, meanSeconds float64) (jobs []float64) {
	for at := r.ExpFloat64() / aSecond; at < 1; at += r.ExpFloat64() / aSecond {
		jobs = append(jobs, vary(r, meanSeconds))
	}
	return jobs
}

func everyQuarterHour(count int, meanSeconds float64) func(int, *rand.Rand) []float64 {
	return func(second int, r *rand.Rand) (jobs []float64) {
		if second%(15*minute) == 0 {
			for range count {
				jobs = append(jobs, vary(r, meanSeconds))
			}
		}
		return jobs
	}
}

// vary gives a job from half to one and a half times the mean, in the whole seconds that the model has.
func vary(r *rand.Rand, meanSeconds float64) float64 {
	half := int(meanSeconds / 2)
	return meanSeconds + float64(r.IntN(2*half+1)-half)
}

// A setup is one scaler with its settings.
type setup struct {
	Scaler string `json:"scaler"`
	// Target is the length that KEDA's trigger allows for each pod.
	Target float64 `json:"target,omitempty"`
	// Window is the HPA's scale-down stabilization, and Cooldown is KEDA's, in seconds.
	Window   int  `json:"window"`
	Cooldown int  `json:"cooldown"`
	AtOnce   bool `json:"atOnce"`
}

const (
	ours         = "busyhold"
	oursBare     = "busyhold-bare"
	kedaTuned    = "keda"
	kedaDefaults = "keda-defaults"
	// kedaShortGrace also has Kubernetes's default grace period.
	kedaShortGrace = "keda-short-grace"
)

var (
	recommended = setup{Scaler: ours, Window: 0, Cooldown: 15, AtOnce: true}
	// bare is a trigger with no settings, under the defaults of KEDA and the HPA.
	bare = setup{Scaler: oursBare, Window: 300, Cooldown: 300}
)

var defaultJobsPerPod = map[brokerKind]float64{sidekiq: 5, celery: 1, classic: 1, quorum: 1}

func (l workload) scenario(broker brokerKind, with setup, seed uint64) scenario {
	longestJob := cmp.Or(l.longestJob, 15*time.Minute)
	s := scenario{
		Seed: seed, Broker: broker, Slots: cmp.Or(l.slots, 10), MaxPods: cmp.Or(l.maxPods, 50),
		Boot: 25, SlowStart: 1, Grace: seconds(longestJob) + minute, SurgePercent: 25,
		Scalers: 1, CacheLag: 1, Poll: 1, Cooldown: with.Cooldown, Window: with.Window, Behavior: true, AtOnce: with.AtOnce,
		Settings: trigger.Settings{ScaleIn: trigger.Auto, JobsPerPod: cmp.Or(with.Target, defaultJobsPerPod[broker])}, Traffic: &l.traffic,
	}
	for _, at := range l.deploys {
		s.Incidents = append(s.Incidents, incident{Kind: rollout, At: at})
	}
	switch with.Scaler {
	case ours:
		s.Push, s.Settings.LongestJob, s.Settings.MaxWait.Default = true, longestJob, maxWait
	case oursBare:
		s.Push, s.Poll, s.Behavior = true, 30, false
	case kedaDefaults:
		s.KEDAsOwn, s.Poll, s.Behavior = true, 30, false
	case kedaShortGrace:
		s.KEDAsOwn, s.Poll, s.Behavior, s.Grace = true, 30, false, 30
	default:
		s.KEDAsOwn = true
	}
	return s
}

// waitAt returns the wait, in seconds, that the given share of the jobs did not exceed.
func (o outcome) waitAt(share float64) int {
	jobs, seen := 0, 0
	for _, n := range o.waits {
		jobs += n
	}
	for _, wait := range slices.Sorted(maps.Keys(o.waits)) {
		if seen += o.waits[wait]; float64(seen) >= share*float64(jobs) {
			return wait
		}
	}
	return 0
}

func TestJobsStartWithinMaxWaitAndNoneIsInterrupted(t *testing.T) {
	for _, l := range realWorkloads {
		for _, broker := range []brokerKind{sidekiq, classic} {
			t.Run(l.name+" on "+string(broker), func(t *testing.T) {
				t.Parallel()
				o := play(t, l.scenario(broker, recommended, 1), hooks{})
				if wait := o.waitAt(0.95); wait > seconds(maxWait) || o.killed > 0 {
					t.Errorf("the 95th-percentile wait was %ds, and %d jobs were interrupted: %s", wait, o.killed, o.course())
				}
			})
		}
	}
}
