package history

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/busyhold/busyhold/internal/status"
)

// A replica watches during each of its shifts, which are times after start.
type replica [][2]time.Duration

func (r replica) watches(at time.Duration) bool {
	for _, shift := range r {
		if shift[0] <= at && at <= shift[1] {
			return true
		}
	}
	return false
}

// mergeOf runs replicas side by side, and returns the total of their merged histories and the true one.
func mergeOf(end time.Duration, interrupted func(at time.Duration) bool, replicas ...replica) (got, truth status.Figures) {
	const every = 10 * time.Second
	var histories []History
	for range replicas {
		histories = append(histories, History{})
	}
	for at := time.Duration(0); at <= end; at += every {
		var covered, counted bool
		happens := interrupted(at)
		for i, r := range replicas {
			if !r.watches(at) {
				histories[i].AddUnknown()
				continue
			}
			histories[i].Add(start.Add(at), busy)
			covered = covered || r.watches(at-every)
			if happens {
				histories[i].AddStopped(start.Add(at), status.StoppedJob{Outcome: status.Interrupted, Cause: status.ScaleIn, Count: 1})
				counted = true
			}
		}
		if covered {
			truth.Covered += 10
			truth.Pods += 10 * int64(busy.Pods)
		}
		if counted {
			truth.ByScaleIn++
		}
	}
	var periods [][]status.Period
	for i := range histories {
		periods = append(periods, histories[i].Periods(start.Add(end)))
	}
	return Total(Merge(periods)).Figures, truth
}

func TestWhatSeveralReplicasSawCountsOnce(t *testing.T) {
	const h, m = time.Hour, time.Minute
	// One falls in the five minutes for which two replicas watch.
	interrupted := func(at time.Duration) bool { return at == h || at == 12*h+2*m || at == 13*h || at == 20*h }
	for name, replicas := range map[string][]replica{
		"KEDA moves":          {{{0, 12*h + 5*m}}, {{12 * h, day}}},
		"in the other order":  {{{12 * h, day}}, {{0, 12*h + 5*m}}},
		"both watch all day":  {{{0, day}}, {{0, day}}},
		"one joins halfway":   {{{0, day}}, {{11 * h, day}}},
		"with a gap between":  {{{0, 6 * h}}, {{12 * h, day}}},
		"one has seen little": {{{0, day}}, {}},
	} {
		got, truth := mergeOf(day, interrupted, replicas...)
		if got.Covered != truth.Covered || got.ByScaleIn != truth.ByScaleIn || got.Pods != truth.Pods {
			t.Errorf("%s: %d s, %d pod-seconds and %d jobs, want %d, %d and %d",
				name, got.Covered, got.Pods, got.ByScaleIn, truth.Covered, truth.Pods, truth.ByScaleIn)
		}
	}
}

func TestNothingIsEverCountedTwice(t *testing.T) {
	const end = 3 * time.Hour
	for seed := range uint64(40) {
		r := rand.New(rand.NewPCG(seed, 0))
		replicas := make([]replica, 2+r.IntN(2))
		for i := range replicas {
			for range 1 + r.IntN(30) {
				from := time.Duration(r.Int64N(int64(end)))
				replicas[i] = append(replicas[i], [2]time.Duration{from, from + time.Duration(r.Int64N(int64(10*time.Minute)))})
			}
		}
		got, truth := mergeOf(end, func(time.Duration) bool { return r.IntN(50) == 0 }, replicas...)
		if got.Covered > truth.Covered || got.Pods > truth.Pods || got.ByScaleIn > truth.ByScaleIn {
			t.Errorf("seed %d: got %+v, which is more than %+v", seed, got, truth)
		}
		if got.Covered < truth.Covered*3/4 || (truth.ByScaleIn > 0 && got.ByScaleIn == 0) {
			t.Errorf("seed %d: got %+v, which is far less than %+v", seed, got, truth)
		}
	}
}
