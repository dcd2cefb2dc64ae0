package policy

import (
	"cmp"
	"iter"
	"math"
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
	queue string
	cost  jobCost

	// The rest is about the present backlog, and zero without one.
	since, readAt  time.Time
	waiting, taken int
	held           occupancy
	// oldest is when the longest-waiting job arrived.
	oldest time.Time
	// arrivals count the jobs that had come by each time, from the same start as taken.
	arrivals window[int]
	growth   growth
	stall    stall
	// limit is the pods that the queue could use when it last showed itself limited.
	limit sample[int]
}

func (f flow) hasLasted(now time.Time) bool { return now.Sub(f.since) >= backlogLasts }

func (f flow) isLimited(now time.Time) bool { return now.Sub(f.limit.at) < limitLasts }

// follow takes in a reading in which jobs wait.
func (f flow) follow(q *scalers.Queue, held occupancy, listeningPods int, now time.Time) flow {
	arrived := q.Taken + q.Waiting
	// A count that falls has been started again.
	continues := f.waiting > 0 && q.Taken >= f.taken
	if continues {
		finished := float64(q.Taken-f.taken) - (held.jobs - f.held.jobs)
		f.cost = f.cost.add(f.held.slots, finished, now.Sub(f.readAt))
		f.arrivals = thin(f.arrivals.withEvery(arrivalsEvery, arrived, now), q.Taken, now)
	} else {
		f.since, f.arrivals = now, window[int]{{cmp.Or(q.Oldest, now), arrived}}
	}
	if !continues || q.Taken > f.taken {
		f.stall = stall{since: now, pods: listeningPods}
	}
	f.stall, f.growth = f.stall.follow(listeningPods, now), f.growth.follow(q.Takers)
	f.readAt, f.waiting, f.taken, f.held = now, q.Waiting, q.Taken, held

	f.oldest = q.Oldest
	for arrivedAt := range f.byArrival() {
		f.oldest = cmp.Or(f.oldest, arrivedAt)
		break
	}
	return f
}

// thin drops the samples that are no longer needed, and every other one if there are too many.
func thin(arrivals window[int], taken int, now time.Time) window[int] {
	for len(arrivals) > 1 && arrivals[1].value <= taken && now.Sub(arrivals[1].at) > 2*arrivalSpan {
		arrivals = arrivals[1:]
	}
	if len(arrivals) <= maxArrivals {
		return arrivals
	}
	var fewer window[int]
	for i, s := range arrivals {
		if i%2 == 0 || now.Sub(s.at) <= 2*arrivalSpan {
			fewer = append(fewer, s)
		}
	}
	return fewer
}

// byArrival yields times, oldest first, each with how many waiting jobs must be
// taken before all that arrived then have started.
func (f flow) byArrival() iter.Seq2[time.Time, int] {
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
func (f flow) lastingArrivals() float64 {
	rate, end := math.Inf(1), sample[int]{f.readAt, f.taken + f.waiting}
	for range 2 {
		start, found := f.arrivals.latestBefore(end.at.Add(-arrivalSpan))
		if !found {
			return 0
		}
		rate, end = min(rate, float64(end.value-start.value)/end.at.Sub(start.at).Seconds()), start
	}
	return max(rate, 0)
}
