package history

import (
	"math/rand/v2"
	"reflect"
	"runtime"
	"testing"
	"time"
	"unsafe"

	"github.com/google/go-cmp/cmp"

	"github.com/busyhold/busyhold/internal/status"
)

const day = 24 * time.Hour

var start = time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)

var busy = Sample{
	Running: 180, Waiting: 2500, OldestJob: 40 * time.Minute, OldestWait: 3 * time.Minute, HasMaxWait: true,
	SeesPods: true, Pods: 25, BusyPods: 20, Trial: true, Asked: 19,
}

// watch adds a sample at each step between two times after start.
func watch(h *History, from, to, every time.Duration, s Sample) {
	for at := from; at <= to; at += every {
		h.Add(start.Add(at), s)
	}
}

func totalAt(h *History, at time.Duration) status.Period { return Total(h.Periods(start.Add(at))) }

func TestFiguresAreSamplesTimesSeconds(t *testing.T) {
	var h History
	watch(&h, 0, time.Minute, 500*time.Millisecond, Sample{Running: 3, Waiting: 7, OldestJob: 42 * time.Second, SeesPods: true, Pods: 4, BusyPods: 1})
	watch(&h, 61*time.Second, 90*time.Second, time.Second, Sample{
		OldestWait: 80 * time.Second, HasMaxWait: true, Late: true, Needed: 9, SeesPods: true, Pods: 2, Trial: true, Asked: 5,
	})
	watch(&h, 92*time.Second, 100*time.Second, 2*time.Second, Sample{HasMaxWait: true, Needed: 50, Trial: true, Asked: 5})

	want := status.Period{From: start.Unix(), To: start.Unix() + 100, Figures: status.Figures{
		Covered: 100, RunningJobs: 180, WaitingJobs: 420, PodsSeen: 90, Pods: 300, BusyPods: 60,
		Trial: 30, TrialPods: 60, AskedPods: 150, WithMaxWait: 40, Late: 30,
		Peaks: status.Peaks{LongestWait: 80, LongestJob: 42, MostPods: 4, MostNeeded: 9},
	}}
	if diff := cmp.Diff(want, totalAt(&h, 100*time.Second)); diff != "" {
		t.Error(diff)
	}
}

func TestTimeWithoutCountsIsNotCovered(t *testing.T) {
	for name, interrupt := range map[string]func(*History) time.Duration{
		"an outage of the broker": func(h *History) time.Duration { h.AddUnknown(); return 4 * time.Second },
		"a silence":               func(*History) time.Duration { return time.Hour },
	} {
		var h History
		watch(&h, 0, time.Minute, time.Second, busy)
		gap := interrupt(&h)
		watch(&h, time.Minute+gap, 2*time.Minute+gap, time.Second, busy)
		if got := totalAt(&h, 2*time.Hour); got.Covered != 120 || got.Pods != 120*25 || got.To-got.From != 120+int64(gap.Seconds()) {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestAClockThatIsSetBackCoversNoTimeTwice(t *testing.T) {
	var h History
	watch(&h, 0, time.Minute, time.Second, busy)
	watch(&h, 20*time.Second, 90*time.Second, time.Second, busy)
	if got := totalAt(&h, time.Hour); got.Covered != 90 {
		t.Errorf("%d s are covered, want 90", got.Covered)
	}
}

func TestJobsThatAreInterruptedInAGapStillCount(t *testing.T) {
	var h History
	watch(&h, 0, time.Minute, time.Second, busy)
	h.AddUnknown()
	h.AddStopped(start.Add(time.Hour), status.StoppedJobs{ByEviction: 2})
	got := Total(Since(h.Periods(start.Add(time.Hour)), start.Add(30*time.Minute)))
	if got.ByEviction != 2 || got.Covered != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestAWeekIsKeptMoreCoarselyTheOlderItIs(t *testing.T) {
	var h History
	watch(&h, 0, 9*day, 15*time.Second, busy)
	now := start.Add(9 * day)
	periods := h.Periods(now)

	if kept := now.Sub(time.Unix(periods[0].From, 0)); kept < Retention || kept > Retention+day {
		t.Errorf("%s is kept", kept)
	}
	for age, coarsest := range map[time.Duration]time.Duration{time.Hour: time.Hour, day: 8 * time.Hour, 6 * day: day} {
		p := Since(periods, now.Add(-age))[0]
		if length := time.Duration(p.To-p.From) * time.Second; length > coarsest {
			t.Errorf("%s ago, a period lasts %s", age, length)
		}
	}
	if got, want := h.Totals().Covered, int64((9 * day).Seconds()); got != want {
		t.Errorf("the totals cover %d s, want %d", got, want)
	}
	if left := h.Periods(now.Add(Retention)); len(left) > 0 {
		t.Errorf("a week later, %d periods are left", len(left))
	}
}

func TestALongGapKeepsItsPlace(t *testing.T) {
	var h History
	watch(&h, 0, day, 15*time.Second, busy)
	watch(&h, day+3*time.Hour, 3*day, 15*time.Second, busy)
	for _, p := range h.Periods(start.Add(3 * day)) {
		if p.Covered != p.To-p.From {
			t.Errorf("a period of %d s covers %d", p.To-p.From, p.Covered)
		}
	}
}

func TestCoarseningLosesNoFigureAndStaysInBounds(t *testing.T) {
	for seed := range uint64(10) {
		r := rand.New(rand.NewPCG(seed, 0))
		large := func() int { return r.IntN(1 << r.IntN(31)) }
		var h History
		now := start
		for range 3000 {
			now = now.Add(time.Duration(r.IntN(20_000)) * time.Millisecond)
			switch r.IntN(20) {
			case 0:
				h.AddUnknown()
			case 1:
				h.AddStopped(now, status.StoppedJobs{Finished: int64(large()), ByRollout: 1})
			default:
				h.Add(now, Sample{Running: large(), Waiting: large(), OldestJob: time.Duration(large()) * time.Second, SeesPods: true, Pods: large()})
			}
		}
		periods := h.Periods(now)
		if diff := cmp.Diff(h.Totals(), Total(periods).Figures); diff != "" {
			t.Errorf("seed %d: %s", seed, diff)
		}
		for i, p := range periods {
			if p.Covered > p.To-p.From || (i > 0 && p.From < periods[i-1].To) {
				t.Fatalf("seed %d: period %d is %+v", seed, i, p)
			}
		}
		if size := int(unsafe.Sizeof(h)) + cap(h.closed); size > MaxBytes {
			t.Errorf("seed %d: it takes %d bytes", seed, size)
		}
	}
}

func TestEveryFieldOfAPeriodIsStored(t *testing.T) {
	var p status.Period
	for i, field := range reflect.VisibleFields(reflect.TypeOf(p)) {
		if !field.Anonymous {
			reflect.ValueOf(&p).Elem().FieldByIndex(field.Index).SetInt(int64(i + 1))
		}
	}
	if got, _ := decode(encode(nil, p)); got != p {
		t.Error(cmp.Diff(p, got))
	}
}

// BenchmarkAWeek reports the heap that a busy workload's history keeps after a week, and the time for each sample.
func BenchmarkAWeek(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	var week History
	watch(&week, 0, Retention, 15*time.Second, busy)

	copies := make([]*History, 1000)
	before := heap()
	for i := range copies {
		copies[i] = new(History)
		for _, p := range week.Periods(start.Add(Retention)) {
			copies[i].closed.append(p)
		}
	}
	each := (heap() - before) / float64(len(copies))
	runtime.KeepAlive(copies)

	now := start.Add(Retention)
	for b.Loop() {
		now = now.Add(500 * time.Millisecond)
		week.Add(now, busy)
	}
	b.ReportMetric(each, "heap-bytes/workload")
	b.ReportMetric(float64(len(week.Periods(now))), "periods")
}
