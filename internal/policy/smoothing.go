package policy

import "time"

// smoothingSamples is how finely the start of the smoothing window is remembered.
const smoothingSamples = 32

// A backlogAverage is the memory behind the smoothing key.
type backlogAverage struct {
	last sample[float64]
	// jobSeconds is the backlog summed over time since the first reading, and
	// history holds its earlier values.
	jobSeconds float64
	history    window[float64]
}

// add also returns the average over span, or the backlog if that is lower: a
// spike that has passed must not add pods.
func (b backlogAverage) add(backlog float64, span time.Duration, now time.Time) (backlogAverage, float64) {
	if len(b.history) > 0 {
		b.jobSeconds += b.last.value * now.Sub(b.last.at).Seconds()
	}
	b.last = sample[float64]{now, backlog}
	b.history = b.history.withEvery(span/smoothingSamples, b.jobSeconds, now)
	// One sample from before the window stays, so that all of it is covered.
	for len(b.history) > 1 && now.Sub(b.history[1].at) >= span {
		b.history = b.history[1:]
	}

	start := b.history[0]
	seconds := now.Sub(start.at).Seconds()
	if seconds == 0 {
		return b, backlog
	}
	// Never less than one job, so that the value agrees with waking up.
	return b, min(backlog, max(1, (b.jobSeconds-start.value)/seconds))
}
