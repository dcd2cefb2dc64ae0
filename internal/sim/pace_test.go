package sim

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/busyhold/busyhold/internal/policy"
	"github.com/busyhold/busyhold/internal/trigger"
)

// A twin with no pace is given the same readings, as the control.
func TestPaceOnlyEverAsksForLessAndNeverDelaysWaking(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		s := workloads(oneOf(t, "broker", sidekiq, classic, quorum), true).Draw(t, "scenario")
		s.SecondTrigger, s.Settings.MaxWait.Default, s.Settings.LongestJob = false, 0, 0
		s.keepToWhatIsPromised()
		s.Scalers, s.Incidents, s.Settings.Smoothing, s.Settings.ClearWithin = 1, nil, 0, 0
		plainSettings, twin := s.Settings, policy.Plan{}
		s.Settings.Smoothing = oneOf(t, "smoothing", 0, time.Minute, 5*time.Minute)
		s.Settings.ClearWithin = oneOf(t, "clearWithin", 2*time.Minute, 0, 10*time.Second)
		s.Bursts[0].Jobs, s.Bursts[0].Takes, s.Bursts[0].Lasts = oneOf(t, "spike", 60, 20, 1), 8, 0

		measured := 0
		play(t, s, hooks{after: func(w *world, r *reading) {
			read := policy.Trigger{State: policy.Read, Settings: &plainSettings, Snapshot: &r.snap}
			twin = policy.Decide(policy.Input{Now: clock(w.now), Triggers: []policy.Trigger{read}, Target: r.target, Memory: twin.Memory})
			plain := twin.Answers[0]
			if measured++; r.Reason != policy.Measuring {
				measured = 0
			}
			switch {
			case r.Active != plain.Active, r.Keep != plain.Keep, r.Replicas < plain.Keep, r.Replicas > plain.Replicas,
				s.Settings.Smoothing == 0 && r.target.Replicas == 0 && r.Replicas != plain.Replicas:
				t.Fatalf("at %ds it %s The plain count %s", w.now, r.Summary(), plain.Summary())
			case measured > 30:
				t.Fatalf("at %ds it has been measuring for %ds", w.now, measured)
			}
		}})
	})
}

// consumers are six that are never scaled below that, and take one job at a time.
func consumers(broker brokerKind, clearWithin time.Duration, seed uint64, work ...burst) scenario {
	s := sixPods(broker, trigger.Settings{ScaleIn: trigger.Auto, JobsPerPod: 1, ClearWithin: clearWithin}, work...)
	s.Seed, s.MinPods, s.SlowStart = seed, 6, 3
	return s
}

func TestASpikeThatThePodsClearInTimeAddsFew(t *testing.T) {
	onEachBroker(t, func(t *testing.T, broker brokerKind) {
		for _, takes := range []int{1, 3, 10, 20} {
			for seed := range uint64(5) {
				spike := burst{At: 30 + int(seed), Jobs: 6 * 60 / takes, Takes: takes}
				if o := play(t, consumers(broker, 2*time.Minute, seed, spike), hooks{}); slices.Max(o.replicas) > 9 {
					t.Errorf("jobs of %ds: %s; want at most 9", takes, o.course())
				}
			}
		}
		plain := consumers(broker, 0, 0, burst{At: 30, Jobs: 6 * 60, Takes: 1})
		plain.Behavior, plain.Window = false, 300 // as KEDA leaves the HPA
		if o := play(t, plain, hooks{}); slices.Max(o.replicas) != plain.MaxPods {
			t.Errorf("the plain count: %s; want it to reach %d", o.course(), plain.MaxPods)
		}
	})
}

func TestALastingTenfoldLoadGetsItsPods(t *testing.T) {
	onEachBroker(t, func(t *testing.T, broker brokerKind) {
		s := consumers(broker, 2*time.Minute, 0, burst{Lasts: 59, Jobs: 1, Takes: 5}, burst{At: 60, Lasts: 300, Jobs: 10, Takes: 5})
		backlog := 0
		o := play(t, s, hooks{second: func(w *world) {
			if w.now == 360 {
				backlog = w.broker.queues[0].waiting
			}
		}})
		if least := slices.Min(o.replicas[180:360]); least < 50 || backlog > 10 {
			t.Errorf("%s, and %d jobs wait at the end; want 50 or more within two minutes, and no backlog", o.course(), backlog)
		}
	})
}

func TestClearWithinNeitherCompoundsNorOscillates(t *testing.T) {
	onEachBroker(t, func(t *testing.T, broker brokerKind) {
		for _, slowStart := range []int{0, 10, 30} {
			// Twenty pods clear this in two minutes.
			s := consumers(broker, 2*time.Minute, 0, burst{At: 30, Jobs: 1200, Takes: 2})
			s.SlowStart = slowStart
			o := play(t, s, hooks{})
			most := slices.Max(o.replicas)
			top := slices.Index(o.replicas, most)
			falling := slices.Clone(o.replicas[top:])
			slices.Reverse(falling)
			if most < 15 || most > 25 || !slices.IsSorted(o.replicas[:top]) || !slices.IsSorted(falling) {
				t.Errorf("pods up to %ds slow: %s; want one rise to about 20, and one fall", slowStart, o.course())
			}
		}
	})
}
