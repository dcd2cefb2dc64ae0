package policy

import (
	"cmp"
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

// idleLasts is how long a worker must start nothing while jobs wait to count as
// leaving them alone. It allows for late counts, and a worker that has only just begun.
const idleLasts = 15 * time.Second

// A narrowing is a snapshot that is about one workload. The later stages see
// no other, so that they need not know that some brokers list every worker.
type narrowing struct {
	snapshot *scalers.Snapshot
	takeMemory
}

// takeMemory follows how fast the workers take jobs, where the queues do not show it.
type takeMemory struct {
	// progress holds each worker's count of jobs begun, by ID, and when that last rose.
	progress map[string]sample[int]
	// taken is each queue's share of the jobs that the workers have begun, and waitingSince when jobs began to wait.
	taken        map[string]float64
	waitingSince time.Time
}

// narrow keeps the workers of a brokerwide snapshot that are on the target's
// pods, or all if those cannot be seen, and counts the queues' jobs from them.
func narrow(r reading, last *takeMemory) narrowing {
	all := r.snapshot
	if all.Brokerwide == nil {
		return narrowing{snapshot: all}
	}
	own := *all
	own.Queues = slices.Clone(all.Queues)
	if r.target.known() {
		keepWorkersOnPods(&own, r.target, r.podIndex)
	} else {
		keepAllWorkers(&own)
	}
	if unheardAt := all.Brokerwide.UnheardAt; r.now.Sub(unheardAt) < cmp.Or(r.settings.ProtectUntil, longestSilence) {
		own.Unsure, own.UnsureSince = true, time.Time{}
	}

	n := narrowing{snapshot: &own}
	if slices.ContainsFunc(own.Queues, hasWaiting) {
		n.waitingSince = cmp.Or(last.waitingSince, r.now)
	}
	for i := range own.SilentWorkers {
		n.relateSilentToQueues(&own.SilentWorkers[i])
	}
	presumed := n.presumeJobs()
	for i := range own.Workers {
		n.relateToQueues(&own.Workers[i])
	}
	n.shareOut(n.countWorkers(presumed, last, r.now), last)
	return n
}

func hasWaiting(q scalers.Queue) bool { return q.Waiting > 0 }

func keepAllWorkers(s *scalers.Snapshot) {
	workers := s.Brokerwide.Roster.All()
	s.Workers, s.SilentWorkers = make([]scalers.Worker, len(workers)), slices.Clone(s.SilentWorkers)
	for i, w := range workers {
		s.Workers[i] = *w
	}
}

// keepWorkersOnPods takes a worker on no pod for another workload's. If it is
// ours under another name, its pod shows no worker, and is kept for that.
func keepWorkersOnPods(s *scalers.Snapshot, t *Target, index *podIndex) {
	roster, silent := s.Brokerwide.Roster, s.SilentWorkers
	s.SilentWorkers, s.Silent, s.Untraced = nil, nil, ""
	if t.Replicas == 0 && len(t.Pods) == 0 {
		return
	}
	s.Workers = make([]scalers.Worker, 0, len(t.Pods))
	for _, w := range roster.Mentioning(index.names) {
		o := index.find(w)
		if !o.isPod() {
			continue
		}
		// A StatefulSet gives a new pod the name of an earlier one.
		if wasOnEarlierPod := w.SignedOff && w.ReportedAt.Before(t.Pods[o].Created); !wasOnEarlierPod {
			s.Workers = append(s.Workers, *w)
		}
	}
	if t.lacksPods() {
		// A worker on no known pod may be on one of those that cannot be found.
		s.Unsure = s.Unsure || slices.ContainsFunc(roster.All(), func(w *scalers.Worker) bool {
			return len(w.Jobs) > 0 && mayBeFromQueues(w.Jobs[0], s.Brokerwide) && !index.find(w).isPod()
		})
	}
	for _, worker := range silent {
		if o := index.find(&scalers.Worker{Host: worker.Host}); o.isPod() && o.counts(t) {
			worker.Host = cmp.Or(t.Pods[o].Hostname, worker.Host)
			s.SilentWorkers, s.Silent = append(s.SilentWorkers, worker), append(s.Silent, worker.Host)
		}
	}
}

func mayBeFromQueues(job scalers.Job, b *scalers.Brokerwide) bool {
	return !job.Earliest.After(b.OpenAt)
}

// relateToQueues says which of a worker's jobs may be from the queues, and whether it may have another.
func (n *narrowing) relateToQueues(w *scalers.Worker) {
	b := n.snapshot.Brokerwide
	if slices.ContainsFunc(w.Jobs, func(job scalers.Job) bool { return !mayBeFromQueues(job, b) }) {
		w.Jobs = slices.Clone(w.Jobs)
		for i := range w.Jobs {
			w.Jobs[i].Selected = mayBeFromQueues(w.Jobs[i], b)
		}
	}
	mayHaveTaken := b.TakenAt.After(w.ReportedAt) || (w.Unsure && b.OpenAt.After(w.ReportedAt))
	w.Unsure, w.UnsureSince = w.Listening && mayHaveTaken, w.ReportedAt
	// While jobs wait, a worker runs as many as it can.
	if !n.waitingSince.IsZero() {
		w.Slots, _ = jobsOf(w)
	}
}

// relateSilentToQueues presumes a job where one may have been taken, since that is what silences some workers.
func (n *narrowing) relateSilentToQueues(w *scalers.SilentWorker) {
	if n.snapshot.Brokerwide.OpenAt.After(w.Since) {
		w.MayHoldJob, w.Jobs = true, max(1, w.Jobs)
	}
}

// workerTotals are what the workers do about all of the queues together.
type workerTotals struct {
	running, newlyBegun int
	full, idle          int
}

// presumeJobs counts the workers that cannot report while they run a job as full.
// Silence alone adds no pod, but the jobs that wait behind it need one.
func (n *narrowing) presumeJobs() (totals workerTotals) {
	if n.waitingSince.IsZero() {
		return totals
	}
	for _, w := range n.snapshot.SilentWorkers {
		totals.running += w.Jobs
		totals.full += min(1, w.Jobs)
	}
	for i := range n.snapshot.Workers {
		if w := &n.snapshot.Workers[i]; w.Listening && w.Unsure && len(w.Jobs) == 0 {
			totals.running++
			totals.full++
		}
	}
	return totals
}

// countWorkers adds what the workers report to the totals.
func (n *narrowing) countWorkers(totals workerTotals, last *takeMemory, now time.Time) workerTotals {
	for i := range n.snapshot.Workers {
		w := &n.snapshot.Workers[i]
		if w.SignedOff {
			continue
		}
		all, selected := jobsOf(w)
		totals.running += selected

		progress, known := last.progress[w.ID]
		if known {
			totals.newlyBegun += max(0, w.Begun-progress.value)
		}
		if !known || all > 0 || w.Begun != progress.value {
			progress = sample[int]{now, w.Begun}
		}
		n.progress = put(n.progress, w.ID, progress)

		switch {
		case all > 0:
			totals.full++
		case min(now.Sub(progress.at), now.Sub(n.waitingSince)) >= idleLasts:
			totals.idle++
		}
	}
	for _, w := range n.snapshot.SilentWorkers {
		if progress, known := last.progress[w.ID]; known {
			n.progress = put(n.progress, w.ID, progress)
		}
	}
	return totals
}

// shareOut spreads the totals evenly over the queues that show work, as workers take from them in turn.
func (n *narrowing) shareOut(totals workerTotals, last *takeMemory) {
	queues := n.snapshot.Queues
	hasHeld := func(q scalers.Queue) bool { return q.Held > 0 }
	showsWork := func(scalers.Queue) bool { return true }
	if !n.waitingSince.IsZero() {
		showsWork = hasWaiting
	} else if slices.ContainsFunc(queues, hasHeld) {
		showsWork = hasHeld
	}
	var sharing []*scalers.Queue
	for i := range queues {
		if showsWork(queues[i]) {
			sharing = append(sharing, &queues[i])
		}
	}

	for i, q := range sharing {
		q.Running = (totals.running + len(sharing) - 1 - i) / len(sharing)
		if q.Waiting == 0 {
			continue
		}
		n.taken = put(n.taken, q.Name, last.taken[q.Name]+float64(totals.newlyBegun)/float64(len(sharing)))
		q.Taken, q.Takers.Full = int(n.taken[q.Name]), totals.full
		// A worker that holds jobs and starts none is under a limit of its own, so more pods do help.
		if q.Held == 0 {
			q.Takers.Idle = totals.idle
		}
	}
}
