package policy

import (
	"math"
	"time"
)

const (
	// costMemory is how long a measurement counts, unless jobs are so long that it has to count for longer.
	costMemory, recentMemory = 30 * time.Second, 6 * time.Second
	// countersLag is how long a broker may take to count a finished job.
	countersLag = 10 * time.Second
	// enoughJobs is how many have to finish before their mean is believed.
	enoughJobs = 3
)

// A jobCost measures how long a job takes up a slot: slot-seconds spent over jobs finished.
type jobCost struct {
	usual, recent fadingSums
	// slowFor is how long far fewer jobs have been finishing than usual.
	slowFor time.Duration
}

// In fadingSums, older terms count for less.
type fadingSums struct{ slotSeconds, finished float64 }

func (t fadingSums) add(slots, finished float64, elapsed time.Duration, memorySeconds float64) fadingSums {
	fade := math.Exp(-elapsed.Seconds() / memorySeconds)
	return fadingSums{t.slotSeconds*fade + slots*elapsed.Seconds(), t.finished*fade + finished}
}

func (c jobCost) add(slots, finished float64, elapsed time.Duration) jobCost {
	seconds, known := c.seconds()
	c.usual = c.usual.add(slots, finished, elapsed, max(costMemory.Seconds(), 4*seconds))
	c.recent = c.recent.add(slots, finished, elapsed, recentMemory.Seconds())

	// When long jobs take over the slots from short ones, the old figure would take minutes to fade.
	const telling, slowdown = 10, 4
	expected := c.recent.slotSeconds / seconds
	isSlow := known && expected >= telling && c.recent.finished < expected/slowdown
	if c.slowFor += elapsed; !isSlow {
		c.slowFor = 0
	}
	if c.slowFor > countersLag {
		c.usual, c.slowFor = c.recent, 0
	}
	return c
}

// seconds returns the mean, and whether enough jobs have finished for there to be one.
func (c jobCost) seconds() (float64, bool) {
	if c.usual.finished < enoughJobs || c.usual.slotSeconds <= 0 {
		return 0, false
	}
	return c.usual.slotSeconds / c.usual.finished, true
}
