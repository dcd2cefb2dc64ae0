package sidekiq

import (
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

// These bound the memory of processes that stopped reporting without signing off.
const (
	rememberSilentFor = 24 * time.Hour
	maxPruned         = 1000
)

// silent reports whether the process was seen to report, and has stopped.
func (p *process) silent(now time.Time) bool {
	return !p.alive && !p.beatAt.IsZero() && now.Sub(p.beatAt) < rememberSilentFor
}

func (p *process) mayHoldJob() bool { return !p.quiet && (p.load() > 0 || p.mayHaveTaken) }

// needsWatch reports whether a touch of its queues would change what is known of the process.
func (p *process) needsWatch() bool { return !p.quiet && (p.alive || !p.mayHoldJob()) }

// forgetSilent drops the pruned processes that are too old, or too many.
func (r roster) forgetSilent(now time.Time) {
	var pruned []*process
	for _, p := range r {
		if p.pruned {
			pruned = append(pruned, p)
		}
	}
	slices.SortFunc(pruned, func(a, b *process) int { return b.beatAt.Compare(a.beatAt) })
	for i, p := range pruned {
		if i >= maxPruned || !p.silent(now) {
			delete(r, p.identity)
		}
	}
}

// addSilentWorkers lists the listeners that have stopped reporting. touched is
// the latest time at which one of them can have taken a job.
func (v *view) addSilentWorkers(snap *scalers.Snapshot, touched, now time.Time) {
	// A job that came and went with no live listener was taken by one that we cannot see.
	vanished := !slices.ContainsFunc(v.listeners, (*process).fetching) &&
		!slices.ContainsFunc(v.queues, func(q *queue) bool { return q.length > 0 || now.Sub(q.changedAt) < twoBeats })
	for _, p := range v.listeners {
		if !p.silent(now) {
			continue
		}
		justFound := now.Sub(p.silentAt) < time.Second
		if justFound && !p.reportedSince(touched) || vanished && now.Sub(touched) < time.Second {
			p.mayHaveTaken = true
		}
		snap.SilentWorkers = append(snap.SilentWorkers, scalers.SilentWorker{
			ID: p.identity, Host: p.host, Since: p.beatAt, MayHoldJob: p.mayHoldJob(),
		})
	}
}
