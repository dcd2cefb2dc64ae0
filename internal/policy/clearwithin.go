package policy

import (
	"math"
	"time"
)

const (
	// measureFor is the longest that a backlog waits for a rate, and how long a rate is trusted.
	measureFor = 30 * time.Second
	// Quorum queues count in steps of 5 s, so a rate needs goodSpan to be near
	// the truth. When time is up, leastSpan has to do.
	goodSpan, leastSpan = 15 * time.Second, 5 * time.Second
)

// A clearance is the memory behind the clearWithin key: how fast the pods shrink the jobs.
type clearance struct {
	history    window[progress]
	podSeconds float64 // spent since the first reading
	readAt     time.Time

	// shortSince is when the jobs began to call for more pods than there are.
	shortSince time.Time
	rate       sample[float64] // jobs a pod-second, net of arrivals
}

type progress struct{ jobs, podSeconds float64 }

// measure takes a reading of the jobs, and of the pods that are working on them.
func (c clearance) measure(jobs float64, workingPods int, now time.Time) clearance {
	if !c.readAt.IsZero() {
		c.podSeconds += float64(workingPods) * now.Sub(c.readAt).Seconds()
	}
	c.readAt = now
	c.history = c.history.within(measureFor, now).withEvery(time.Second, progress{jobs, c.podSeconds}, now)

	// Measuring from the peak keeps the time that a spike takes to arrive from counting against the pods.
	peak := c.history[0]
	for _, s := range c.history {
		if s.value.jobs >= peak.value.jobs {
			peak = s
		}
	}
	neededSpan := goodSpan
	if timeIsUp := !c.shortSince.IsZero() && now.Sub(c.shortSince) >= measureFor; timeIsUp {
		neededSpan = leastSpan
	}
	// Dividing by the pods that did the work, not those asked for, keeps the
	// answer from compounding while new pods start.
	cleared, spent := peak.value.jobs-jobs, c.podSeconds-peak.value.podSeconds
	madeProgress := cleared > 0 && spent > 0
	if madeProgress && now.Sub(peak.at) >= neededSpan {
		c.rate = sample[float64]{now, cleared / spent}
	}
	return c
}

// limit returns the pods to ask for instead of plain, and why. It never goes
// below the current count, which is what keeps it from oscillating.
func (c *clearance) limit(jobs float64, plain, current int, within time.Duration, now time.Time) (int, Reason) {
	switch {
	case plain <= current:
		c.shortSince = time.Time{}
		return plain, Demand
	case current == 0:
		c.shortSince = now.Add(-measureFor) // there is no pod to measure, so it does not wait
		return plain, Demand
	case c.shortSince.IsZero():
		c.shortSince = now
	}

	if hasRate := now.Sub(c.rate.at) <= measureFor; !hasRate {
		if now.Sub(c.shortSince) < measureFor {
			return current, Measuring
		}
		return plain, Demand
	}
	if needed := math.Ceil(jobs / (c.rate.value * within.Seconds())); needed < float64(plain) {
		return max(current, int(needed)), Paced
	}
	return plain, Demand
}
