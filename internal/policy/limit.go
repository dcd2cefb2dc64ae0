package policy

import (
	"time"

	"github.com/busyhold/busyhold/scalers"
)

const (
	// limitLasts is how long a queue counts as limited after the last sign of it.
	limitLasts = 30 * time.Second
	// takeShows is how long a broker may need to show that a new pod has taken a job.
	takeShows = 20 * time.Second
)

// findLimit looks for signs that something other than free slots holds a queue's
// jobs back. If so, it returns how many pods get any of them. Under a limit for
// each process every worker gets some, so that is no such sign: more pods do help.
//
// The count includes a worker to spare, which shows when the limit is lifted.
func (f flow) findLimit(q *scalers.Queue, w *work, now time.Time) (pods int, limited bool) {
	takers, workersPerPod := q.Takers, w.listenersPerPod()
	// One idle pod among full ones is more likely broken than limited.
	enoughIdle := 1
	if takers.Full > 0 {
		enoughIdle += workersPerPod
	}

	switch {
	case takers.OnlyOne, f.stall.outlastedNewPod(now) && w.ignores(q):
		return 1, true
	case takers.Idle >= enoughIdle:
		return divideUp(takers.Full+takers.Partial+enoughIdle, workersPerPod), true
	case f.growth.fruitless:
		return divideUp(f.growth.workers+1, workersPerPod), true
	}
	return 0, false
}

func (w *work) listenersPerPod() int {
	return max(1, divideUp(w.listeners, max(1, w.listening.most)))
}

// ignores reports whether the workers have room, and none shows any part in the queue's jobs.
func (w *work) ignores(q *scalers.Queue) bool {
	hasRoom := w.heldByListeners == 0 || w.heldByListeners < w.listenerSlots
	return hasRoom && q.Running+q.Takers.Full+q.Takers.Partial == 0
}

func divideUp(n, by int) int { return (n + by - 1) / by }

// A growth tells a limit for each process from one across all of them. Under
// either, every worker may run a few jobs and have room for more. Only under the
// first do more workers run more jobs.
type growth struct {
	// jobs is the most that have run at once, and workers how many ran them.
	workers, jobs int
	fruitless     bool
}

func (g growth) follow(takers scalers.Takers) growth {
	switch {
	case takers.Full > 0:
		return growth{}
	case takers.PartialJobs == 0:
	case takers.PartialJobs > g.jobs:
		return growth{workers: takers.Partial, jobs: takers.PartialJobs}
	case takers.Partial > g.workers:
		g.fruitless = true
	}
	return g
}

// A stall is a time in which jobs wait in a queue and none is taken.
type stall struct {
	since time.Time
	// pods is how many took new jobs when it began, and joinedAt when there were first more.
	pods     int
	joinedAt time.Time
}

func (s stall) follow(listeningPods int, now time.Time) stall {
	if s.joinedAt.IsZero() {
		s.pods = min(s.pods, listeningPods)
		if listeningPods > s.pods {
			s.joinedAt = now
		}
	}
	return s
}

// outlastedNewPod reports whether a pod has started and taken no job either, as
// when no worker is set up to serve the queue.
func (s stall) outlastedNewPod(now time.Time) bool {
	return !s.joinedAt.IsZero() && now.Sub(s.joinedAt) >= takeShows
}
