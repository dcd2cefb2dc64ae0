package policy

import "time"

const (
	// usualMemory is how long a measurement counts, unless jobs are so long that it has to count for longer.
	usualMemory, recentMemory = 30 * time.Second, 6 * time.Second
	// countersLag is how long a broker may take to count a finished job.
	countersLag = 10 * time.Second
	// enoughJobs is how many have to finish before their mean is believed.
	enoughJobs = 3
)

// A jobTime measures how long a job takes up a slot: slot-seconds spent over jobs finished.
type jobTime struct {
	usual, recent average
	// slowFor is how long far fewer jobs have been finishing than usual.
	slowFor time.Duration
}

func (t *jobTime) add(slots, finished float64, elapsed time.Duration) {
	usual, known := t.seconds()
	t.usual.add(slots*elapsed.Seconds(), finished, elapsed, max(usualMemory, seconds(4*usual)))
	t.recent.add(slots*elapsed.Seconds(), finished, elapsed, recentMemory)

	// When long jobs take over the slots from short ones, the old figure would take minutes to fade.
	const telling, slowdown = 10, 4
	expected := t.recent.sum / usual
	isSlow := known && expected >= telling && t.recent.weight < expected/slowdown
	if t.slowFor += elapsed; !isSlow {
		t.slowFor = 0
	}
	if t.slowFor > countersLag {
		t.usual, t.slowFor = t.recent, 0
	}
}

// seconds returns the mean, and whether enough jobs have finished for there to be one.
func (t *jobTime) seconds() (float64, bool) {
	if t.usual.weight < enoughJobs || t.usual.sum <= 0 {
		return 0, false
	}
	return t.usual.mean(), true
}
