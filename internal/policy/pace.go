package policy

import (
	"math"
	"slices"
	"time"
)

// A smoother averages the backlog over a window.
type smoother struct {
	last   float64
	lastAt time.Time
	area   float64    // job-seconds since the first reading
	marks  []areaMark // oldest first
}

type areaMark struct {
	at   time.Time
	area float64
}

// smootherMarks is how finely the start of the window is remembered.
const smootherMarks = 32

// add returns the average, or the backlog if that is lower: a spike that has
// passed must not add pods.
func (s *smoother) add(backlog float64, window time.Duration, now time.Time) float64 {
	if len(s.marks) > 0 {
		s.area += s.last * now.Sub(s.lastAt).Seconds()
	}
	s.last, s.lastAt = backlog, now
	if len(s.marks) == 0 || now.Sub(s.marks[len(s.marks)-1].at) >= window/smootherMarks {
		s.marks = append(s.marks, areaMark{now, s.area})
	}
	for len(s.marks) > 1 && now.Sub(s.marks[1].at) >= window {
		s.marks = s.marks[1:]
	}
	span := now.Sub(s.marks[0].at).Seconds()
	if span == 0 {
		return backlog
	}
	// Never less than one job, so that the value agrees with waking up.
	return min(backlog, max(1, (s.area-s.marks[0].area)/span))
}

const (
	// measureFor is the longest that a backlog waits for a rate, and how long a rate is trusted.
	measureFor = 30 * time.Second
	// Quorum queues count in steps of 5 s, so a rate needs goodSpan to be near
	// the truth. When time is up, leastSpan has to do.
	goodSpan, leastSpan = 15 * time.Second, 5 * time.Second
)

// A pacer measures how fast pods shrink the demand.
type pacer struct {
	samples    []sample // one a second, oldest first
	podSeconds float64
	lastAt     time.Time

	since  time.Time // when demand began to call for more pods than there are
	rate   float64   // jobs a pod-second, net of arrivals
	rateAt time.Time
}

type sample struct {
	at                 time.Time
	demand, podSeconds float64
}

// record takes a reading of the demand, and of the pods that are working on it.
func (p *pacer) record(demand float64, working int, now time.Time) {
	if !p.lastAt.IsZero() {
		p.podSeconds += float64(working) * now.Sub(p.lastAt).Seconds()
	}
	p.lastAt = now
	p.samples = slices.DeleteFunc(p.samples, func(s sample) bool { return now.Sub(s.at) > measureFor })
	if n := len(p.samples); n == 0 || now.Sub(p.samples[n-1].at) >= time.Second {
		p.samples = append(p.samples, sample{now, demand, p.podSeconds})
	}

	// From the top, so that the time a spike takes to arrive does not count against the pods.
	top := p.samples[0]
	for _, s := range p.samples {
		if s.demand >= top.demand {
			top = s
		}
	}
	span := goodSpan
	if !p.since.IsZero() && now.Sub(p.since) >= measureFor {
		span = leastSpan
	}
	// Dividing by the pods that did the work, not those asked for, keeps the
	// answer from compounding while new pods start.
	if spent := p.podSeconds - top.podSeconds; now.Sub(top.at) >= span && demand < top.demand && spent > 0 {
		p.rate, p.rateAt = (top.demand-demand)/spent, now
	}
}

// limit returns the pods to ask for instead of plain, and why. It never goes
// below the current count, which is what keeps it from oscillating.
func (p *pacer) limit(demand float64, plain, current int, within time.Duration, now time.Time) (int, Reason) {
	switch {
	case plain <= current:
		p.since = time.Time{}
		return plain, Demand
	case current == 0:
		p.since = now.Add(-measureFor)
		return plain, Demand
	case p.since.IsZero():
		p.since = now
	}
	if now.Sub(p.rateAt) <= measureFor {
		if needed := math.Ceil(demand / (p.rate * within.Seconds())); needed < float64(plain) {
			return max(current, int(needed)), Paced
		}
	} else if now.Sub(p.since) < measureFor {
		return current, Measuring
	}
	return plain, Demand
}
