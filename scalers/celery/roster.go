package celery

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

const (
	// maxWorkers bounds the memory that one broker can take.
	maxWorkers = 10_000
	// forgetAfter is how long a worker that has fallen silent, or signed off in a task, stays listed.
	forgetAfter = time.Hour
)

var errTooManyWorkers = fmt.Errorf("more than %d workers send heartbeats on this broker", maxWorkers)

// A roster is the workers that have been heard. It is safe for concurrent use.
type roster struct {
	now func() time.Time

	mu sync.Mutex
	// byNode and workers hold the same, the second in the order in which they were first heard.
	byNode  map[string]*worker
	workers []*worker
	lives   int // how many there have been
	// listeningSince is zero while events are being missed.
	listeningSince time.Time
	heardAt        time.Time
	// turnedAwayAt is when there was last no room for a worker.
	turnedAwayAt time.Time
	// reporting is that of the last view.
	reporting scalers.Roster
}

func newRoster(now func() time.Time) *roster {
	return &roster{now: now, byNode: map[string]*worker{}}
}

func (r *roster) startListening() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listeningSince = r.now()
}

func (r *roster) stopListening() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listeningSince = time.Time{}
}

func (r *roster) hear(e event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.now()
	r.heardAt = now
	w := r.byNode[e.node]
	switch {
	case w == nil && len(r.workers) >= maxWorkers:
		r.turnedAwayAt = now
		return
	case w == nil:
		w = &worker{}
		r.byNode[e.node], r.workers = w, append(r.workers, w)
	case !w.isSucceededBy(e, now):
		w.update(e, now)
		return
	}
	r.lives++
	*w = newWorker(e, r.lives, now)
}

// A rosterView is the roster at one moment. All the snapshots of a read share it.
type rosterView struct {
	reporting scalers.Roster
	silent    []scalers.SilentWorker
	untraced  string
	// recovering means that some worker may not have been heard yet.
	recovering bool
	heardAt    time.Time
}

func (r *roster) view() (rosterView, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.now()
	// A worker that nobody listened for has not been silent.
	listenedFor := now.Sub(cmp.Or(r.listeningSince, now))
	crowded := now.Sub(r.turnedAwayAt) < twoBeats(defaultInterval)
	r.forget(now, crowded)
	if crowded {
		return rosterView{}, errTooManyWorkers
	}

	reporting := make([]*scalers.Worker, 0, len(r.workers))
	v := rosterView{recovering: listenedFor < twoBeats(defaultInterval), heardAt: r.heardAt}
	for _, w := range r.workers {
		if !w.signedOff() && w.isSilent(now) && listenedFor > twoBeats(w.last.interval) {
			v.silent = append(v.silent, w.asSilent())
			continue
		}
		reporting = append(reporting, w.asReporting(now))
		if v.untraced == "" && w.isShared(now) {
			v.untraced = fmt.Sprintf("several workers are named %q; end the name that -n gives them in @%%h", w.last.node)
		}
	}
	r.reporting = r.reporting.Rebuilt(reporting)
	v.reporting = r.reporting
	return v, nil
}

// forget drops the workers that have ended. If room is short, so have those that were not heard for a minute.
func (r *roster) forget(now time.Time, crowded bool) {
	keepFor := forgetAfter
	if crowded {
		keepFor = time.Minute
	}
	r.workers = slices.DeleteFunc(r.workers, func(w *worker) bool {
		gone := w.hasEnded(now) || now.Sub(w.heardAt) > keepFor
		if gone {
			delete(r.byNode, w.last.node)
		}
		return gone
	})
}
