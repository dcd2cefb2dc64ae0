package sim

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"math"
	"os"
	"slices"
	"testing"
)

var outcomesFile = flag.String("outcomes", "", "the `file` to which a benchmark writes its results")

// reportedSeeds are not those that the policy was tuned on, which were 11 to 13.
var reportedSeeds = []uint64{21, 22, 23}

// reportedBrokers go by the names that the results use.
var reportedBrokers = map[string]brokerKind{"Sidekiq": sidekiq, "RabbitMQ": classic}

// A result has the mean pod-seconds of the seeds, their worst wait, and the sum of their interrupted jobs.
type result struct {
	Workload string `json:"workload"`
	Broker   string `json:"broker"`
	setup
	PodSeconds  int `json:"podSeconds"`
	WaitP95     int `json:"waitP95"`
	Interrupted int `json:"interrupted,omitempty"`
}

func (r result) inTime() bool { return r.WaitP95 <= seconds(maxWait) }

// BenchmarkOutcomes compares busyhold with KEDA's own trigger, on its defaults and at its best.
func BenchmarkOutcomes(b *testing.B) {
	var results []result
	for _, l := range realWorkloads {
		for _, broker := range []string{"Sidekiq", "RabbitMQ"} {
			s := sweep{tb: b, workload: l, broker: broker}
			results = append(results,
				s.measure(recommended),
				s.measure(setup{Scaler: kedaDefaults, Target: 10, Window: 300, Cooldown: 300}),
				s.measure(setup{Scaler: kedaShortGrace, Target: 10, Window: 300, Cooldown: 300}))
			s.tryGrid()
			s.refineCheapest()
			results = append(results, s.frontier()...)
		}
	}
	writeResults(b, results)
}

// A sweep looks for KEDA's best settings for one workload.
type sweep struct {
	tb       testing.TB
	workload workload
	broker   string
	tried    []result
}

func (s *sweep) measure(with setup) result {
	r := result{Workload: s.workload.name, Broker: s.broker, setup: with}
	for _, seed := range reportedSeeds {
		o := run(s.workload.scenario(reportedBrokers[s.broker], with, seed), hooks{})
		switch {
		case o.broken == nil:
		case with.Scaler == kedaTuned && len(o.replicas) > s.workload.traffic.lasts+horizon:
			r.WaitP95 = max(r.WaitP95, horizon) // some jobs never started
		default:
			// A breach ends the run early, which would make it look cheap.
			s.tb.Errorf("%s on %s with %+v: %s", r.Workload, r.Broker, with, o.broken)
		}
		r.PodSeconds += o.podSeconds
		r.WaitP95 = max(r.WaitP95, o.waitAt(0.95))
		r.Interrupted += o.killed
	}
	r.PodSeconds /= len(reportedSeeds)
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
				if r.WaitP95 > 3*seconds(maxWait) {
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
			s.try(setup{kedaTuned, math.Round(best.Target * factor), best.Window, best.Cooldown, best.AtOnce})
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
		if r.inTime() {
			cheapest = r.setup
		}
	}
	return cheapest
}

// frontier returns, by rising wait, the results that no other beats on both wait and cost.
func (s *sweep) frontier() (frontier []result) {
	byWait := func(a, b result) int { return cmp.Or(a.WaitP95-b.WaitP95, a.PodSeconds-b.PodSeconds) }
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
