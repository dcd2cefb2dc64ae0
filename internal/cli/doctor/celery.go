package doctor

import (
	"cmp"
	"fmt"
	"time"

	"github.com/busyhold/busyhold/internal/podspec"
	"github.com/busyhold/busyhold/internal/trigger"
)

// checkCelery looks for what hides a worker's tasks, or cuts them short.
func (e *exam) checkCelery(w podspec.Worker) {
	e.checkAbruptStop(w)
	if !e.anyTrigger(func(t *queueTrigger) bool { return t.ours && t.source == trigger.Celery }) || e.isJob() {
		return
	}
	e.checkPrefetch(w)
	hidden := func(id ID, severity Severity, problem, consequence, fix string) {
		if e.isTrial() {
			severity, consequence = Note, consequence+" Until the switch, that only blurs the trial's report."
		}
		e.add(Finding{ID: id, Severity: severity, Problem: fmt.Sprintf("Container %s %s.", w.Name, problem), Consequence: consequence, Fix: fix})
	}
	if w.Celery.WithoutHeartbeat {
		hidden(silentWorker, Warning, "runs Celery with --without-heartbeat",
			"Only heartbeats show running tasks, so every pod counts as busy, and the workload does not scale in.",
			"Remove the flag. --without-gossip and --without-mingle may stay.")
	}
	if w.Celery.Pool == "solo" {
		hidden(silentWorker, Note, "uses the solo pool, which sends no heartbeat during a task",
			"A silent pod is kept, but its task cannot be counted or timed.",
			"Use the prefork pool, with -c 1.")
	}
	if w.Celery.FixedName != "" {
		hidden(fixedName, Warning, fmt.Sprintf("gives every pod's worker the same name, %q", w.Celery.FixedName),
			"Tasks cannot be traced to pods, so idle pods are kept with the busy ones.",
			"End the name in @%h.")
	}
}

// checkPrefetch only notes, since the application may set a multiplier that no manifest shows.
func (e *exam) checkPrefetch(w podspec.Worker) {
	const celerysDefault = 4
	multiplier := cmp.Or(w.Celery.PrefetchMultiplier, celerysDefault)
	mayBeLate := func(t *queueTrigger) bool {
		if t.source != trigger.Celery || !t.settings.MaxWait.IsSet() {
			return false
		}
		longestJob := t.settings.LongestJob
		return longestJob == 0 || longestJob > t.settings.MaxWait.Shortest()/time.Duration(multiplier)
	}
	if multiplier == 1 || !e.anyTrigger(mayBeLate) {
		return
	}
	e.add(Finding{
		ID: highPrefetch, Severity: Note,
		Problem:     fmt.Sprintf("Container %s prefetches %d tasks for each that it can run, unless the application sets otherwise.", w.Name, multiplier),
		Consequence: "No new pod can take those, so they can start later than maxWait, and busyhold does not see that wait.",
		Fix:         "So that they do not miss maxWait behind long ones, add --prefetch-multiplier 1.",
	})
}

func (e *exam) checkAbruptStop(w podspec.Worker) {
	if w.Fault == nil {
		return
	}
	e.add(Finding{
		ID: abruptStop, Severity: Warning,
		Problem:     fmt.Sprintf("In container %s, %s.", w.Name, w.Fault.Cause),
		Consequence: "A deploy or an eviction can cut tasks short, whatever the grace period. Unless they ack late, they are lost.",
		Fix:         "To let them finish, " + w.Fault.Fix + ".",
	})
}
