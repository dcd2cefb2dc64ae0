package sim

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func steady(aSecond, meanSeconds float64, lasts int) traffic {
	return traffic{lasts, func(_ int, r *rand.Rand) []float64 { return arrive(r, aSecond, meanSeconds) }, 1}
}

// turns counts the times that the replicas went from rising to falling, or back.
func (o outcome) turns() (turns int) {
	steps := slices.Compact(slices.Clone(o.replicas))
	for i := 2; i < len(steps); i++ {
		if (steps[i] > steps[i-1]) != (steps[i-1] > steps[i-2]) {
			turns++
		}
	}
	return turns
}

func TestMaxWaitHoldsUp(t *testing.T) {
	flood := traffic{minute, everyQuarterHour(10_000, 0.2), 5}
	shortThenLong := traffic{20 * minute, func(second int, r *rand.Rand) []float64 {
		if second < 10*minute {
			return arrive(r, 50, 1)
		}
		return arrive(r, 2, 100)
	}, 1}
	for name, tc := range map[string]struct {
		traffic  traffic
		change   func(*scenario)
		mostPods int
	}{
		"through a restart in mid-flood": {flood, func(s *scenario) { s.Incidents = []incident{{Kind: restart, At: 60, Lasts: 3}} }, 10},
		"while the API server is away":   {flood, func(s *scenario) { s.Incidents = []incident{{Kind: apiAway, At: 40, Lasts: 100}} }, 10},
		"when long jobs follow short":    {shortThenLong, func(*scenario) {}, 35},
		"with pods that are slow to start": {
			steady(40, 2, 30*minute), func(s *scenario) { s.Boot = 70 }, 50,
		},
		"with a grace period too short to scale in": {steady(20, 2, 30*minute), func(s *scenario) { s.Grace = 30 }, 10},
	} {
		t.Run(name, func(t *testing.T) {
			onEachBroker(t, func(t *testing.T, broker brokerKind) {
				s := workload{traffic: tc.traffic}.scenario(broker, recommended, 1)
				tc.change(&s)
				o := play(t, s, hooks{})
				if wait := o.waitAt(0.95); wait > seconds(maxWait) || slices.Max(o.replicas) > tc.mostPods {
					t.Errorf("the 95th-percentile wait was %ds, with %s; want at most %d pods", wait, o.course(), tc.mostPods)
				}
			})
		})
	}
}

func TestMaxWaitDoesNotOscillate(t *testing.T) {
	onEachBroker(t, func(t *testing.T, broker brokerKind) {
		flood := workload{traffic: traffic{minute, everyQuarterHour(10_000, 0.2), 5}}
		if o := play(t, flood.scenario(broker, recommended, 1), hooks{}); o.turns() > 1 {
			t.Errorf("a flood: %s; want one rise and one fall", o.course())
		}
		// Four and a half pods' worth.
		o := play(t, workload{traffic: steady(22.5, 2, 30*minute)}.scenario(broker, recommended, 1), hooks{})
		if settled := o.replicas[5*minute : 30*minute]; slices.Min(settled) < 4 || slices.Max(settled) > 6 || o.turns() > 8 {
			t.Errorf("steady traffic: %s; want it to stay near 5", o.course())
		}
	})
}

func TestMaxWaitDoesNotAskForMoreWhilePodsArePending(t *testing.T) {
	onEachBroker(t, func(t *testing.T, broker brokerKind) {
		s := workload{traffic: traffic{minute, everyQuarterHour(10_000, 0.2), 5}}.scenario(broker, recommended, 1)
		s.Pods, s.Boot = 1, 10*minute
		if o := play(t, s, hooks{}); slices.Max(o.replicas) > 10 {
			t.Error(o.course())
		}
	})
}

func TestMaxWaitSettlesAfterMaxReplicaCountHeldItBack(t *testing.T) {
	onEachBroker(t, func(t *testing.T, broker brokerKind) {
		overload := traffic{30 * minute, func(second int, r *rand.Rand) []float64 {
			if second < 5*minute {
				return arrive(r, 60, 2)
			}
			return arrive(r, 12, 2)
		}, 1}
		s := workload{traffic: overload}.scenario(broker, recommended, 1)
		s.MaxPods = 8
		o := play(t, s, hooks{})
		if slices.Min(o.replicas[2*minute:7*minute]) != 8 || slices.Max(o.replicas[12*minute:]) > 4 {
			t.Errorf("%s; want 8 until the backlog has gone, and then about 3", o.course())
		}
	})
}

// tinyJobs has so many jobs of 20 ms, and among them some of 15 s.
func tinyJobs(short, long int) traffic {
	return traffic{1, func(_ int, r *rand.Rand) []float64 {
		jobs := append(slices.Repeat([]float64{0.02}, short), slices.Repeat([]float64{15}, long)...)
		r.Shuffle(len(jobs), func(i, j int) { jobs[i], jobs[j] = jobs[j], jobs[i] })
		return jobs
	}, 50}
}

func TestNoAnswerJumpsOnALackOfEvidence(t *testing.T) {
	slowOnesFirst := traffic{1, func(int, *rand.Rand) []float64 {
		return append(slices.Repeat([]float64{15}, 10), slices.Repeat([]float64{0.02}, 3000)...)
	}, 50}
	for name, tc := range map[string]struct {
		traffic   traffic
		incidents []incident
	}{
		"slow jobs in a flood":       {tinyJobs(3000, 10), nil},
		"slow jobs ahead of a flood": {slowOnesFirst, nil},
		"a restart in a backlog":     {tinyJobs(20_000, 0), []incident{{Kind: restart, At: 12, Lasts: 1}}},
	} {
		t.Run(name, func(t *testing.T) {
			onEachBroker(t, func(t *testing.T, broker brokerKind) {
				for seed := range uint64(5) {
					s := workload{traffic: tc.traffic, maxPods: 400}.scenario(broker, recommended, seed)
					s.Pods, s.Incidents, s.Settings.MaxWait.Default = 1, tc.incidents, time.Minute
					if o := play(t, s, hooks{}); slices.Max(o.replicas) > 5 || o.waitAt(1) > minute {
						t.Errorf("%s, and a job waited %ds; want a few pods, and no more than a minute", o.course(), o.waitAt(1))
					}
				}
			})
		})
	}
}

func TestJobsThatNeverWaitLongAddNoPodsHoweverLongTheyKeepComing(t *testing.T) {
	// Forty jobs fail at once and go back to their queue, so that it is never empty.
	requeued := traffic{10 * minute, func(second int, _ *rand.Rand) []float64 {
		return slices.Repeat([]float64{0.1}, 100+40*max(0, 1-second))
	}, 10}
	onEachBroker(t, func(t *testing.T, broker brokerKind) {
		s := workload{traffic: requeued}.scenario(broker, bare, 1)
		s.Pods, s.Behavior, s.Window = 1, true, 0
		if o := play(t, s, hooks{}); slices.Max(o.replicas[2*minute:]) > slices.Max(o.replicas[:2*minute]) {
			t.Errorf("%s; want no rise once the jobs are measured", o.course())
		}
	})
}

func TestMaxWaitShorterThanAPodsStartIsSteady(t *testing.T) {
	onEachBroker(t, func(t *testing.T, broker brokerKind) {
		for seed := range uint64(4) {
			s := workload{traffic: steady(12, 2, 15*minute)}.scenario(broker, recommended, seed)
			s.Settings.MaxWait.Default = 5 * time.Second
			if o := play(t, s, hooks{}); slices.Max(o.replicas[4*minute:15*minute]) > 5 {
				t.Errorf("%s; want it to stay near 3", o.course())
			}
		}
	})
}
