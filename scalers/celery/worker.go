package celery

import (
	"fmt"
	"strings"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

// inTransit allows for a task to reach a worker's pool, and for a heartbeat to reach us.
const inTransit = time.Second

// twoBeats is how long a worker that beats at that interval needs to be heard twice.
func twoBeats(interval time.Duration) time.Duration { return 2*interval + inTransit }

// A worker is what has been heard under one node name.
type worker struct {
	id      string
	last    event
	heardAt time.Time
	tasks   tasks
	// startedTask means that its last report shows a task started since the one before.
	startedTask bool

	// sharedAt is when several processes were last seen to report under its name.
	sharedAt time.Time
	// recent holds the sums of active in its last few intervals, the present one first, which began at recentSince.
	recent      [3]int
	recentSince time.Time

	// report is what snapshots last said of it. It is nil once that is out of date.
	report *scalers.Worker
	// reportedShared says whether that was made while its name was shared.
	reportedShared bool
}

// newWorker starts a life, whose number tells it from others of the same name and pid.
func newWorker(e event, life int, now time.Time) worker {
	w := worker{id: fmt.Sprintf("%s:%d:%d", e.node, e.pid, life), last: e, heardAt: now}
	w.tasks = w.tasks.next(e.active, e.active, time.Time{}, now)
	w.sumRecent(e, now)
	return w
}

func (w *worker) signedOff() bool { return w.last.kind == offline }

func (w *worker) isLate(now time.Time) bool { return now.Sub(w.heardAt) > w.last.interval+inTransit/2 }

func (w *worker) isSilent(now time.Time) bool { return now.Sub(w.heardAt) > twoBeats(w.last.interval) }

func (w *worker) isShared(now time.Time) bool { return now.Sub(w.sharedAt) < twoBeats(w.last.interval) }

// hasEnded is false for one that signed off in a task: it finishes that, and does not say when.
func (w *worker) hasEnded(now time.Time) bool {
	if w.sharedAt.Equal(w.heardAt) && w.signedOff() {
		return w.last.active == 0 && w.isSilent(now)
	}
	return w.signedOff() && w.tasks.count == 0
}

// isFromAnother reports whether an event cannot be from the process that sent the last one.
func (w *worker) isFromAnother(e event) bool {
	// Pods usually give their workers the same pid, but no worker beats faster than it says.
	tooSoon := e.kind == heartbeat && w.last.kind == heartbeat && e.sentAt-w.last.sentAt < 0.75*w.last.interval.Seconds()
	return e.pid != w.last.pid || e.processed < w.last.processed || tooSoon
}

// isSucceededBy reports whether the event is from a new process that has taken this one's place.
func (w *worker) isSucceededBy(e event, now time.Time) bool {
	startsAfresh := e.kind == online && e.processed == 0
	wasGone := w.signedOff() || w.isLate(now)
	return wasGone && !w.isShared(now) && (startsAfresh || w.isFromAnother(e))
}

func (w *worker) update(e event, now time.Time) {
	// An event that starts or ends a life comes out of turn, so it does not show that sharing is over.
	if w.isFromAnother(e) || (w.isShared(now) && e.kind != heartbeat) {
		w.sharedAt = now
	}
	active, started, after := e.active, e.processed-w.last.processed, w.reportedAt()
	if together := w.sumRecent(e, now); w.isShared(now) {
		// The processes cannot be told apart. So no task is known to have lasted,
		// nor to be new: this may be the first that is heard of its process.
		active, started, after = together, together, time.Time{}
	}
	w.tasks = w.tasks.next(active, started, after, now)
	w.last, w.heardAt, w.startedTask, w.report = e, now, started > 0, nil
}

// sumRecent returns how many tasks the processes of this name run together, each of which beats once an interval.
func (w *worker) sumRecent(e event, now time.Time) int {
	if now.Sub(w.recentSince) >= e.interval {
		w.recent, w.recentSince = [3]int{0, w.recent[0], w.recent[1]}, now
	}
	w.recent[0] = min(w.recent[0]+e.active, maxActive)
	return max(w.recent[0], w.recent[1], w.recent[2])
}

func (w *worker) reportedAt() time.Time { return w.heardAt.Add(-inTransit) }

// nameAndHost splits a node name. Celery makes celery@x of one with no @.
func (w *worker) nameAndHost() (name, host string) {
	name, host, found := strings.Cut(w.last.node, "@")
	if !found {
		return "", name
	}
	return name, host
}

// asReporting returns the same worker as before unless that has changed, since there are many reads to a beat.
func (w *worker) asReporting(now time.Time) *scalers.Worker {
	// The solo pool beats only between tasks, and then starts the next one that it holds.
	unsure, shared := w.isLate(now) || (w.startedTask && w.tasks.count == 0), w.isShared(now)
	if w.report != nil && w.report.Unsure == unsure && w.reportedShared == shared {
		return w.report
	}
	name, host := w.nameAndHost()
	w.reportedShared = shared
	w.report = &scalers.Worker{
		ID: w.id, Host: host, Label: name, Listening: !w.signedOff(), SignedOff: w.signedOff(),
		Jobs: w.tasks.jobs, Begun: w.last.processed, ReportedAt: w.reportedAt(), Unsure: unsure,
	}
	if shared {
		w.report.Begun, w.report.ReportedAt = 0, w.reportedAt().Add(-w.last.interval)
	}
	return w.report
}

func (w *worker) asSilent() scalers.SilentWorker {
	_, host := w.nameAndHost()
	return scalers.SilentWorker{ID: w.id, Host: host, Since: w.reportedAt(), MayHoldJob: w.tasks.count > 0, Jobs: w.tasks.count}
}
