package celery

import (
	"cmp"
	"fmt"
	"maps"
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
	// A list of more than fewWorkers is made once in listEvery, however often the broker is read.
	fewWorkers, listEvery = 200, 250 * time.Millisecond
)

var errTooManyWorkers = fmt.Errorf("more than %d workers send heartbeats on this broker", maxWorkers)

// A roster is the workers that have been heard. It is safe for concurrent use.
type roster struct {
	now func() time.Time

	mu      sync.Mutex
	workers map[process]*worker
	lives   int // how many there have been
	// listeningSince is zero while events are being missed.
	listeningSince time.Time
	heardAt        time.Time
	// turnedAwayAt is when there was last no room for a worker.
	turnedAwayAt time.Time

	listed   *scalers.Roster
	listedAt time.Time
}

func newRoster(now func() time.Time) *roster {
	return &roster{now: now, workers: map[process]*worker{}}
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
	w, known := r.workers[e.process]
	switch {
	case known && !w.isSucceededBy(e, now):
		w.update(e, now)
	case !known && len(r.workers) >= maxWorkers:
		r.turnedAwayAt = now
	default:
		if e.startsLife() {
			// Whatever restarts a worker has waited for the last one of that name to exit.
			maps.DeleteFunc(r.workers, func(p process, w *worker) bool { return p.node == e.node && w.signedOff() })
		}
		r.lives++
		r.workers[e.process] = newWorker(e, r.lives, now)
	}
}

// A rosterView is the roster at one moment. All the readings of a read share it.
type rosterView struct {
	roster *scalers.Roster
	at     time.Time
	// completeAt is when every worker will have been heard, and heardAt when one last was.
	completeAt, heardAt time.Time
}

// lacksWorkerOf reports whether a worker that was on the broker at that time has never been heard.
func (v rosterView) lacksWorkerOf(servedAt time.Time) bool {
	return len(v.roster.All()) == 0 && servedAt.After(v.heardAt) && v.at.Sub(servedAt) < forgetAfter
}

func (r *roster) view() (rosterView, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.now()
	crowded := now.Sub(r.turnedAwayAt) < twoBeats(defaultInterval)
	listeningSince := cmp.Or(r.listeningSince, now)
	if len(r.workers) <= fewWorkers || now.Sub(r.listedAt) >= listEvery {
		r.forget(now, crowded)
		r.listed, r.listedAt = r.list(listeningSince, now), now
	}
	if crowded {
		return rosterView{}, errTooManyWorkers
	}
	return rosterView{roster: r.listed, at: now, completeAt: listeningSince.Add(twoBeats(defaultInterval)), heardAt: r.heardAt}, nil
}

func (r *roster) list(listeningSince, now time.Time) *scalers.Roster {
	reports := make([]*scalers.Worker, 0, len(r.workers))
	for _, w := range r.workers {
		reports = append(reports, w.report(listeningSince, now))
	}
	slices.SortFunc(reports, func(a, b *scalers.Worker) int { return cmp.Compare(a.ID, b.ID) })
	return scalers.NewRoster(reports)
}

// forget drops the workers that have ended. If room is short, so have those that were not heard for a minute.
func (r *roster) forget(now time.Time, crowded bool) {
	keepFor := forgetAfter
	if crowded {
		keepFor = time.Minute
	}
	maps.DeleteFunc(r.workers, func(_ process, w *worker) bool { return w.hasEnded(now) || now.Sub(w.heardAt) > keepFor })
}
