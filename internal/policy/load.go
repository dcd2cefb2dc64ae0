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
	// Unsure pods may have taken a job that has not been reported.
	Unsure
	// Silent pods had a worker that stopped reporting.
	Silent
	Busy
)

func (s State) String() string {
	return [...]string{"idle", "overdue", "young", "unsure", "silent", "busy"}[s]
}

func (s State) removable() bool { return s <= Young }

// protected means that there is evidence of work, not only doubt.
func (s State) protected() bool { return s >= Silent }

// A Load is the work on a worker or a pod.
type Load struct {
	State       State
	Jobs, Slots int
	// Oldest is when its oldest job began, or zero if unknown.
	Oldest time.Time

	// undated means that it is protected only because its work began before we
	// looked. A replica that saw it begin may know better.
	undated bool
}

// add takes in the load of another worker of the same pod.
func (l *Load) add(other Load) {
	jobs, slots := l.Jobs+other.Jobs, l.Slots+other.Slots
	l.merge(other)
	l.Jobs, l.Slots = jobs, slots
}

// merge takes in another trigger's view of the same pod.
func (l *Load) merge(other Load) {
	if other.State > l.State || (other.State == l.State && !other.undated) {
		l.State, l.undated = other.State, other.undated
	}
	l.Jobs, l.Slots = max(l.Jobs, other.Jobs), max(l.Slots, other.Slots)
	if !other.Oldest.IsZero() && (l.Oldest.IsZero() || other.Oldest.Before(l.Oldest)) {
		l.Oldest = other.Oldest
	}
}

// weigh returns a worker's load, and how many of its jobs from the trigger's
// queues count and how many are overdue. Jobs from other queues weigh only
// on a worker that is known to be ours.
func weigh(w *scalers.Worker, traced bool, s *trigger.Settings, now time.Time) (load Load, counted, overdue int) {
	load.Slots = w.Slots
	if w.Unsure && mayHaveReachedProtectAfter(w.UnsureSince, s, now) {
		load.State = Unsure
	}
	for _, job := range w.Jobs {
		if !job.Selected && !traced {
			continue
		}
		state, undated := judge(job, s, now)
		load.add(Load{State: state, Jobs: job.Count, Oldest: job.Started, undated: undated})
		switch {
		case !job.Selected:
		case state == Overdue:
			overdue += job.Count
		default:
			counted += job.Count
		}
	}
	return load, counted, overdue
}

// mayHaveReachedProtectAfter reports whether a job that began at the given time
// or later can be old enough to protect its pod. A zero time is unknown.
func mayHaveReachedProtectAfter(earliest time.Time, s *trigger.Settings, now time.Time) bool {
	return s.ProtectAfter == 0 || earliest.IsZero() || now.Sub(earliest) >= s.ProtectAfter
}

func judge(job scalers.Job, s *trigger.Settings, now time.Time) (state State, undated bool) {
	switch age := now.Sub(job.Started); {
	case job.Started.IsZero():
		return Busy, false
	case s.ProtectUntil > 0 && age > s.ProtectUntil && now.Sub(job.Renewed) > s.ProtectUntil:
		return Overdue, false
	case job.Earlier:
		return Busy, s.ProtectUntil > 0 || age < s.ProtectAfter
	case !mayHaveReachedProtectAfter(cmp.Or(job.Earliest, job.Started), s, now):
		return Young, false
	}
	return Busy, false
}
