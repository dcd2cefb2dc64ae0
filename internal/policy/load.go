package policy

import (
	"cmp"
	"time"

	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

// State says whether a pod may go. A higher state overrides a lower one.
type State int

// The states of a pod.
const (
	Idle State = iota
	// Overdue pods hold only jobs past protectUntil.
	Overdue
	// Young pods hold only jobs that have not reached protectAfter.
	Young
	// Covered pods hold only jobs that their grace period lets them finish.
	Covered
	// Unsure pods may have taken a job that has not been reported.
	Unsure
	// Silent pods should have a worker that reports, and do not.
	Silent
	Busy
)

func (s State) String() string {
	return [...]string{"idle", "overdue", "young", "covered", "unsure", "silent", "busy"}[s]
}

func (s State) removable() bool { return s <= Covered }

// protected means that there is evidence of work, and not only doubt.
func (s State) protected() bool { return s >= Silent }

// A Load is the work on a worker or a pod.
type Load struct {
	State State
	// Doubt says why the state is Unsure or Silent.
	Doubt       Doubt
	Jobs, Slots int
	// Oldest is when its oldest job began, or zero if unknown.
	Oldest time.Time

	// provisional means that the state rests on not having seen the work begin.
	// Another replica of busyhold may have, so the pod's marks are left alone.
	provisional bool
}

// add takes in the load of another job or worker of the same pod.
func (l *Load) add(other Load) {
	jobs, slots := l.Jobs+other.Jobs, l.Slots+other.Slots
	l.merge(other)
	l.Jobs, l.Slots = jobs, slots
}

// merge takes in another account of the same pod.
func (l *Load) merge(other Load) {
	switch {
	case other.State > l.State:
		l.State, l.Doubt, l.provisional = other.State, other.Doubt, other.provisional
	case other.State == l.State:
		l.provisional = l.provisional && other.provisional
	}
	l.Jobs, l.Slots = max(l.Jobs, other.Jobs), max(l.Slots, other.Slots)
	if l.Oldest.IsZero() || (!other.Oldest.IsZero() && other.Oldest.Before(l.Oldest)) {
		l.Oldest = other.Oldest
	}
}

// workerLoad counts jobs from other queues only on a worker that is known to be ours.
func (r reading) workerLoad(w *scalers.Worker, o owner) Load {
	load := Load{Slots: w.Slots}
	if w.Unsure && r.mayNeedProtection(w.UnsureSince) {
		load.State, load.Doubt = Unsure, Doubt{ReportPending, w.UnsureSince}
	}
	for _, job := range w.Jobs {
		if job.Selected || o.isPod() {
			load.add(r.jobLoad(job))
		}
	}
	return load
}

func (r reading) jobLoad(job scalers.Job) Load {
	load := Load{State: Busy, Jobs: job.Count, Oldest: job.Started}
	switch {
	case r.isOverdue(job):
		load.State = Overdue
	case r.graceCoversJobs():
		load.State = r.stateUnderGrace(job)
	case job.Started.IsZero():
	case job.Earlier:
		load.provisional = r.settings.ProtectUntil > 0 || !r.mayHaveReachedProtectAfter(job.Started)
	case !r.mayHaveReachedProtectAfter(cmp.Or(job.Earliest, job.Started)):
		load.State = Young
	}
	return load
}

// graceCoversJobs reports whether any pod may be told to stop, because it then finishes its jobs.
func (r reading) graceCoversJobs() bool {
	s := r.settings
	return s.ScaleIn == trigger.Auto && r.grace.Covers
}

// stateUnderGrace protects only a job that is known to have outlasted longestJob.
func (r reading) stateUnderGrace(job scalers.Job) State {
	switch {
	case job.Started.IsZero():
		return Covered
	case r.overran(job):
		return Busy
	case !r.mayHaveReachedProtectAfter(cmp.Or(job.Earliest, job.Started)):
		return Young
	}
	return Covered
}

func (r reading) overran(job scalers.Job) bool {
	longest := r.settings.LongestJob
	if longest == 0 || job.Started.IsZero() {
		return false
	}
	return r.now.Sub(job.Started) > longest && r.now.Sub(job.Renewed) > longest
}

// mayNeedProtection reports whether scale-in has to spare a job that no one has
// reported, and that began at the given time or later.
func (r reading) mayNeedProtection(earliest time.Time) bool {
	return !r.graceCoversJobs() && r.mayHaveReachedProtectAfter(earliest)
}

func (r reading) isOverdue(job scalers.Job) bool {
	return !job.Started.IsZero() && r.isPastProtectUntil(job.Started) && r.isPastProtectUntil(job.Renewed)
}

func (r reading) isPastProtectUntil(since time.Time) bool {
	return r.settings.ProtectUntil > 0 && r.now.Sub(since) > r.settings.ProtectUntil
}

// mayHaveReachedProtectAfter reports whether a job that began at the given time
// or later can be old enough to protect its pod. The zero time allows any age.
func (r reading) mayHaveReachedProtectAfter(earliest time.Time) bool {
	return r.settings.ProtectAfter == 0 || r.now.Sub(earliest) >= r.settings.ProtectAfter
}
