package policy

import "github.com/busyhold/busyhold/scalers"

// shares follows how fast workers that name no queue take jobs.
type shares struct {
	begun map[string]int     // by worker, at the last reading
	taken map[string]float64 // by queue
}

// shareOut counts the jobs of workers that name no queue, as Celery's do not. It spreads
// them evenly over the queues that show work, since such workers take from those in turn.
func (a *assessment) shareOut() {
	last, next := a.state.shares, shares{map[string]int{}, map[string]float64{}}
	running, newlyBegun := 0, 0
	for _, w := range a.workers {
		mayBeAnybodys := w.pod == unmatched && a.target.known()
		if !w.ServesAnyQueue() || w.SignedOff || w.pod == foreign || mayBeAnybodys {
			continue
		}
		running += a.presumedJobs(w)
		if before, known := last.begun[w.ID]; known {
			newlyBegun += max(0, w.Begun-before)
		}
		next.begun[w.ID] = w.Begun
	}

	if len(next.begun) == 0 && len(last.taken) == 0 {
		return
	}

	queues := a.queuesThatShowWork()
	for i, q := range queues {
		q.Running += (running + len(queues) - 1 - i) / len(queues)
		next.taken[q.Name] += float64(newlyBegun) / float64(len(queues))
	}
	for i := range a.queues {
		q := &a.queues[i]
		next.taken[q.Name] += last.taken[q.Name]
		q.Taken += int(next.taken[q.Name])
	}
	a.state.shares = next
}

// presumedJobs allows for workers that cannot report while they run a job.
// That alone adds no pod, but the jobs that wait behind such a worker need one.
func (a *assessment) presumedJobs(w *worker) int {
	switch {
	case w.silent && (a.waiting == 0 || !a.mayBeStuck(w)):
		return 0
	case a.waiting > 0 && a.mayHaveTaken(w):
		return max(1, w.selected)
	}
	return w.selected
}

func (a *assessment) queuesThatShowWork() []*scalers.Queue {
	var all, waiting, held []*scalers.Queue
	for i := range a.queues {
		q := &a.queues[i]
		all = append(all, q)
		if q.Waiting > 0 {
			waiting = append(waiting, q)
		}
		if q.Held > 0 {
			held = append(held, q)
		}
	}
	switch {
	case len(waiting) > 0:
		return waiting
	case len(held) > 0:
		return held
	}
	return all
}
