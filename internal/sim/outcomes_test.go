package sim

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/busyhold/busyhold/internal/trigger"
)

var outcomesFile = flag.String("outcomes", "", "compare with KEDA's own triggers, and write the results to this `file`")

const (
	maxWait = 2 * time.Minute
	minute  = 60
)

// A workload is traffic at real timescales, for pods of ten slots that take half a minute to start.
type workload struct {
	name    string
	traffic traffic
	deploys []int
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
	// Target is jobsPerPod, or the length that KEDA's trigger allows for each pod.
	Target float64 `json:"target"`
	// Window is the HPA's scale-down stabilization and KEDA's cooldown, in seconds.
	Window int  `json:"window"`
	AtOnce bool `json:"atOnce"`
}

const ours, kedaDefaults, kedaTuned = "busyhold", "keda-defaults", "keda"

var recommended = setup{Scaler: ours, Target: 10, Window: 0, AtOnce: true}

func (l workload) scenario(broker brokerKind, with setup, seed uint64) scenario {
	s := scenario{
		Seed: seed, Broker: broker, Slots: 10, MaxPods: 50, Boot: 25, SlowStart: 1, Grace: 16 * minute, SurgePercent: 25,
		Scalers: 1, CacheLag: 1, Poll: 1, Cooldown: with.Window, Window: with.Window, Behavior: true, AtOnce: with.AtOnce,
		Settings: trigger.Settings{ScaleIn: trigger.Auto, JobsPerPod: with.Target}, Traffic: &l.traffic,
	}
	for _, at := range l.deploys {
		s.Incidents = append(s.Incidents, incident{Kind: rollout, At: at})
	}
	switch with.Scaler {
	case ours:
		s.Cooldown = max(s.Cooldown, 10) // covers the time to keep a workload awake
		s.Push, s.Settings.LongestJob, s.Settings.MaxWait.Default = true, 15*time.Minute, maxWait
	case kedaDefaults:
		s.KEDAsOwn, s.Poll, s.Behavior = true, 30, false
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

// A result is the mean of several seeds, but for Interrupted and WaitP95, which are the worst.
type result struct {
	Workload string     `json:"workload"`
	Broker   brokerKind `json:"broker"`
	setup
	PodSeconds  float64 `json:"podSeconds"`
	PodsStarted float64 `json:"podsStarted"`
	// Perfect is the pod-seconds that the jobs would take on full pods that start at once.
	Perfect     float64 `json:"perfect"`
	WaitP95     int     `json:"waitP95"`
	Interrupted int     `json:"interrupted"`
}

func (l workload) measure(tb testing.TB, broker brokerKind, with setup) result {
	const seeds = 3
	r := result{Workload: l.name, Broker: broker, setup: with}
	for seed := range uint64(seeds) {
		o := run(l.scenario(broker, with, 11+seed), hooks{})
		if o.broken != nil && with.Scaler == ours {
			tb.Errorf("%s on %s: %s", l.name, broker, o.broken)
		}
		r.PodSeconds += float64(o.podSeconds) / seeds
		r.PodsStarted += float64(o.podsStarted) / seeds
		r.Perfect += o.slotSeconds / 10 / seeds
		r.WaitP95, r.Interrupted = max(r.WaitP95, o.waitAt(0.95)), max(r.Interrupted, o.killed)
	}
	return r
}

func BenchmarkOutcomes(b *testing.B) {
	setups := []setup{recommended, {Scaler: kedaDefaults, Target: 10, Window: 300}}
	for _, length := range []float64{2, 5, 10, 15, 30, 60, 120, 250, 500, 1000, 2500, 5000} {
		for _, window := range []int{0, 30, 60, 300} {
			setups = append(setups, setup{kedaTuned, length, window, false}, setup{kedaTuned, length, window, true})
		}
	}
	var lines []byte
	for _, l := range realWorkloads {
		for _, broker := range []brokerKind{sidekiq, classic} {
			for _, with := range setups {
				line, err := json.Marshal(l.measure(b, broker, with))
				if err != nil {
					b.Fatal(err)
				}
				lines = fmt.Appendln(lines, string(line))
			}
		}
	}
	if err := os.WriteFile(*outcomesFile, lines, 0o644); err != nil {
		b.Fatal("give -outcomes a file to write:", err)
	}
}
