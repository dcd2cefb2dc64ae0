package policy

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

const (
	// Arrivals are sampled this often. A long backlog keeps fewer of its old samples.
	arrivalsEvery, maxArrivals = 3 * time.Second, 48
	// An arrival rate is lasting if it has held for two of these in a row.
	arrivalSpan = 12 * time.Second
)

// A flow is what has been measured of one queue.
type flow struct {
	queue   string
	jobTime jobTime

	// The rest is about the present backlog, and zero without one.
	since, readAt  time.Time
	waiting, taken int
	held           occupancy
	// oldest is when the longest-waiting job arrived.
	oldest time.Time
	// arrivals count the jobs that had come by each time, from the same start as taken.
	arrivals []sample
	// takeRate is jobs taken over seconds.
	takeRate average
	limit    limit
}

// follow takes in a reading in which jobs wait.
func (f *flow) follow(q *scalers.Queue, held occupancy, now time.Time) {
	arrived := q.Taken + q.Waiting
	// A count that falls has been started again.
	if continues := f.waiting > 0 && q.Taken >= f.taken; continues {
		taken, elapsed := float64(q.Taken-f.taken), now.Sub(f.readAt)
		f.jobTime.add(f.held.slots, taken-(held.jobs-f.held.jobs), elapsed)
		f.takeRate.add(taken, elapsed.Seconds(), elapsed, arrivalSpan)
		f.sampleArrivals(arrived, q.Taken, now)
	} else {
		f.since, f.arrivals = now, []sample{{cmp.Or(q.Oldest, now), arrived}}
	}
	f.readAt, f.waiting, f.taken, f.held = now, q.Waiting, q.Taken, held

	f.oldest = q.Oldest
	for arrivedAt := range f.byArrival() {
		f.oldest = cmp.Or(f.oldest, arrivedAt)
		break
	}
}

// sampleArrivals also drops the samples that are no longer needed, and every other one if there are too many.
func (f *flow) sampleArrivals(arrived, taken int, now time.Time) {
	if now.Sub(f.arrivals[len(f.arrivals)-1].at) >= arrivalsEvery {
		f.arrivals = append(f.arrivals, sample{now, arrived})
	}
	isOld := func(s sample) bool { return now.Sub(s.at) > 2*arrivalSpan }
	for len(f.arrivals) > 1 && f.arrivals[1].value <= taken && isOld(f.arrivals[1]) {
		f.arrivals = f.arrivals[1:]
	}
	if len(f.arrivals) <= maxArrivals {
		return
	}
	var fewer []sample
	for i, s := range f.arrivals {
		if i%2 == 0 || !isOld(s) {
			fewer = append(fewer, s)
		}
	}
	f.arrivals = fewer
}

// byArrival yields times, oldest first, each with how many waiting jobs must be
// taken before all that arrived then have started.
func (f *flow) byArrival() iter.Seq2[time.Time, int] {
	return func(yield func(time.Time, int) bool) {
		arrivedAfter := f.arrivals[0].at
		for _, s := range f.arrivals {
			if ahead := min(s.value-f.taken, f.waiting); ahead > 0 && !yield(arrivedAfter, ahead) {
				return
			}
			arrivedAfter = s.at
		}
		yield(arrivedAfter, f.waiting)
	}
}

// lastingArrivals is the jobs a second that keep coming. A burst does not count.
func (f *flow) lastingArrivals() float64 {
	rate, end := math.Inf(1), sample{f.readAt, f.taken + f.waiting}
	for range 2 {
		start, found := f.arrivalsBy(end.at.Add(-arrivalSpan))
		if !found {
			return 0
		}
		rate, end = min(rate, float64(end.value-start.value)/end.at.Sub(start.at).Seconds()), start
	}
	return max(rate, 0)
}

// arrivalsBy returns the newest sample that is not after the given time.
func (f *flow) arrivalsBy(t time.Time) (sample, bool) {
	for _, s := range slices.Backward(f.arrivals) {
		if !s.at.After(t) {
			return s, true
		}
	}
	return sample{}, false
}
