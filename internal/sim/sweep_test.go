package sim

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"math"
	"os"
	"slices"
	"sync"
	"testing"
)

var outcomesFile = flag.String("outcomes", "", "the `file` to which a benchmark writes its results")

// reportedSeed is not the one that the policy was tuned on, which was 11.
const reportedSeed = 21

// reportedBrokers go by the names that the results use.
var reportedBrokers = map[string]brokerKind{"Sidekiq": sidekiq, "RabbitMQ": classic, "Celery": celery}

// A result is what one setup made of a workload.
type result struct {
	Workload string `json:"workload"`
	Broker   string `json:"broker"`
	setup
	PodSeconds int `json:"podSeconds"`
	// Packed is the pod-seconds that the jobs would take if every slot were always in use.
	Packed      int `json:"packed,omitempty"`
	PodsStarted int `json:"podsStarted,omitempty"`
	WaitP99     int `json:"waitP99"`
	Interrupted int `json:"interrupted,omitempty"`
}

func (r result) inTime() bool { return r.WaitP99 <= seconds(maxWait) }

// BenchmarkOutcomes compares busyhold with KEDA's own trigger, on its defaults and at its best.
// It replays the files of -traces, or else workloads of our own.
func BenchmarkOutcomes(b *testing.B) {
	all := tracesToReplay(b)
	if len(all) == 0 {
		all = realWorkloads
	}
	results := make([][]result, len(all))
	var running sync.WaitGroup
	for i, l := range all {
		running.Go(func() { results[i] = compare(b, l) })
	}
	running.Wait()
	writeResults(b, slices.Concat(results...))
}

func compare(tb testing.TB, l workload) (results []result) {
	var theirs []result
	for _, broker := range []string{"RabbitMQ", "Sidekiq", "Celery"} {
		s := sweep{tb: tb, workload: l, broker: broker}
		// KEDA sees the same list in Redis for Celery as for Sidekiq.
		if broker != "Celery" {
			slots := float64(cmp.Or(l.slots, 10))
			s.tryGrid()
			s.refineCheapest()
			theirs = append(s.frontier(),
				s.measure(setup{Scaler: kedaDefaults, Target: slots, Window: 300, Cooldown: 300}),
				s.measure(setup{Scaler: kedaShortGrace, Target: slots, Window: 300, Cooldown: 300}))
		}
		for _, r := range append([]result{s.measure(recommended), s.measure(bare)}, theirs...) {
			r.Broker = broker
			results = append(results, r)
		}
	}
	return results
}

// A sweep looks for KEDA's best settings for one workload.
type sweep struct {
	tb       testing.TB
	workload workload
	broker   string
	tried    []result
}

func (s *sweep) measure(with setup) result {
	scenario := s.workload.scenario(reportedBrokers[s.broker], with, reportedSeed)
	scenario.SlotsAreKnown = true // as they are to KEDA's trigger
	o := run(scenario, hooks{})
	r := result{
		Workload: s.workload.name, Broker: s.broker, setup: with, PodSeconds: o.podSeconds, Packed: int(o.slotSeconds) / scenario.Slots,
		PodsStarted: o.podsStarted, WaitP99: o.waitAt(0.99), Interrupted: o.killed,
	}
	switch {
	case o.broken == nil:
	case with.Scaler == kedaTuned && len(o.replicas) > s.workload.traffic.lasts+horizon:
		r.WaitP99 = horizon // some jobs never started
	default:
		// A breach ends the run early, which would make it look cheap.
		s.tb.Errorf("%s on %s with %+v: %s", r.Workload, r.Broker, with, o.broken)
	}
	return r
}

func (s *sweep) try(with setup) result {
	if i := slices.IndexFunc(s.tried, func(r result) bool { return r.setup == with }); i >= 0 {
		return s.tried[i]
	}
	r := s.measure(with)
	s.tried = append(s.tried, r)
	return r
}

func (s *sweep) tryGrid() {
	for _, patience := range []struct{ window, cooldown int }{{0, 0}, {0, 300}, {30, 30}, {60, 60}, {300, 300}} {
		for _, atOnce := range []bool{false, true} {
			for _, target := range []float64{1, 2, 5, 10, 15, 30, 60, 120, 250, 500, 1000, 2500, 5000, 10_000} {
				r := s.try(setup{kedaTuned, target, patience.window, patience.cooldown, atOnce})
				if r.WaitP99 > 3*seconds(maxWait) {
					break // a higher target would only wait longer
				}
			}
		}
	}
}

// refineCheapest changes one setting at a time, for as long as that makes the cheapest setup cheaper.
func (s *sweep) refineCheapest() {
	var best setup
	for best != s.cheapestInTime() {
		best = s.cheapestInTime()
		for _, factor := range []float64{0.7, 0.8, 0.9, 1.1, 1.2, 1.4} {
			s.try(setup{kedaTuned, max(1, math.Round(best.Target*factor)), best.Window, best.Cooldown, best.AtOnce})
		}
		for _, wait := range []int{0, 30, 45, 60, 120, 300, 600} {
			s.try(setup{kedaTuned, best.Target, wait, best.Cooldown, best.AtOnce})
			s.try(setup{kedaTuned, best.Target, best.Window, wait, best.AtOnce})
		}
		s.try(setup{kedaTuned, best.Target, best.Window, best.Cooldown, !best.AtOnce})
	}
}

func (s *sweep) cheapestInTime() (cheapest setup) {
	for _, r := range s.frontier() {
		// If none is in time, it is the one that comes nearest.
		if r.inTime() || cheapest == (setup{}) {
			cheapest = r.setup
		}
	}
	return cheapest
}

// frontier returns, by rising wait, the results that no other beats on both wait and cost.
func (s *sweep) frontier() (frontier []result) {
	byWait := func(a, b result) int { return cmp.Or(a.WaitP99-b.WaitP99, a.PodSeconds-b.PodSeconds) }
	for _, r := range slices.SortedStableFunc(slices.Values(s.tried), byWait) {
		if len(frontier) == 0 || r.PodSeconds < frontier[len(frontier)-1].PodSeconds {
			frontier = append(frontier, r)
		}
	}
	return frontier
}

func writeResults[T any](tb testing.TB, results []T) {
	var lines bytes.Buffer
	for _, r := range results {
		if err := json.NewEncoder(&lines).Encode(r); err != nil {
			tb.Fatal(err)
		}
	}
	if err := os.WriteFile(*outcomesFile, lines.Bytes(), 0o644); err != nil {
		tb.Fatal("give -outcomes a file to write:", err)
	}
}
