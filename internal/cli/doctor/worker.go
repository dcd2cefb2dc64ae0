package doctor

import (
	"errors"
	"fmt"
	"time"

	"github.com/busyhold/busyhold/internal/podspec"
	"github.com/busyhold/busyhold/internal/trigger"
)

// shortGrace is a grace period that many jobs would outlast.
const shortGrace = time.Minute

// workers also records each sidekiq -t that cannot be read.
func (e *exam) workers() []podspec.Worker {
	var assumed trigger.SystemName
	for _, system := range []trigger.SystemName{podspec.Celery, podspec.Sidekiq} {
		if e.anyTrigger(func(t *queueTrigger) bool { return t.source == system }) {
			assumed = system
		}
	}
	workers := e.pod.Workers(assumed)
	for _, w := range workers {
		if w.TimeoutUnknown {
			e.skip("sidekiq -t in container "+w.Name, errors.New("its value is not a number that the manifest shows"))
		}
	}
	return workers
}

// timeSettings names the settings that limit [podspec.Worker.TimeToFinish].
func timeSettings(w podspec.Worker) string {
	if w.System == podspec.Sidekiq {
		return "terminationGracePeriodSeconds and sidekiq -t"
	}
	return "terminationGracePeriodSeconds"
}

func (e *exam) checkWorker() {
	for _, w := range e.workers() {
		e.checkShell(w)
		e.checkLeastBusy(w)
		e.checkWorkerQueues(w)
		if w.System == podspec.Celery {
			e.checkCelery(w)
		}
		if w.System == podspec.Sidekiq && !w.TimeoutUnknown {
			e.checkSidekiqTimeout(w)
		}
	}
}

func (e *exam) checkShell(w podspec.Worker) {
	if !w.BehindShell {
		return
	}
	consequence := "The shell may keep SIGTERM to itself. The worker then takes jobs until SIGKILL, which cuts them off."
	if w.Hook.Drains {
		consequence = "The shell may keep SIGTERM to itself. The drained pod then stays for the rest of its grace period, " +
			"and a job that outlasts the drain is killed instead of pushed back."
	}
	e.add(Finding{
		ID: shellWrapper, Severity: Warning,
		Problem:     fmt.Sprintf("Container %s starts its worker behind `sh -c`.", w.Name),
		Consequence: consequence,
		Fix:         "Put exec before the script's last command, or give the command as a list with no shell.",
	})
}

func (e *exam) checkLeastBusy(w podspec.Worker) {
	leastBusy := e.anyTrigger(func(t *queueTrigger) bool { return t.scales() && t.settings.ScaleIn == trigger.LeastBusy })
	if !leastBusy || e.isJob() || w.TimeToFinish() > shortGrace {
		return
	}
	e.add(Finding{
		ID: unprotectedJobs, Severity: Warning,
		Problem:     fmt.Sprintf("scaleIn is least-busy, and container %s gives a job only %s to finish.", w.Name, secs(w.TimeToFinish())),
		Consequence: "least-busy removes busy pods, so scale-in interrupts any job that needs longer.",
		Fix:         fmt.Sprintf("Raise %s above your longest job, or remove scaleIn.", timeSettings(w)),
	})
}

func (e *exam) checkSidekiqTimeout(w podspec.Worker) {
	const lost = "SIGKILL comes before Sidekiq has pushed its unfinished jobs back to Redis, and they are lost."
	timeout := fmt.Sprintf("sidekiq -t (%s)", secs(w.Timeout))
	if !w.TimeoutGiven {
		timeout = fmt.Sprintf("sidekiq -t (%s by default)", secs(w.Timeout))
	}
	if w.Hook.Time > 0 {
		timeout += fmt.Sprintf(" plus the preStop hook (%s)", secs(w.Hook.Time))
	}
	needed := w.Hook.Time + w.Timeout

	switch {
	case needed >= w.Grace:
		e.add(Finding{
			ID: sidekiqTimeout, Severity: Error,
			Problem:     fmt.Sprintf("In container %s, %s is not below the grace period (%s).", w.Name, timeout, secs(w.Grace)),
			Consequence: lost,
			Fix:         fmt.Sprintf("Set terminationGracePeriodSeconds to %.0f or more.", (needed + podspec.RequeueTime).Seconds()),
		})
	case w.Hook.Drains && w.Hook.Unbounded:
		e.add(Finding{
			ID: drainTimeout, Severity: Warning,
			Problem:     fmt.Sprintf("In container %s, the hook with busyhold drain has no time limit that the manifest shows.", w.Name),
			Consequence: "A long job lets the hook use up the grace period. " + lost,
			Fix:         fmt.Sprintf("Give the hook --timeout %.0f.", max(w.Grace-w.Hook.TakesJobsFor-w.Timeout-podspec.RequeueTime, time.Second).Seconds()),
		})
	case !w.Hook.Present && w.Grace > 2*w.Timeout+shortGrace:
		e.add(Finding{
			ID: unusedGrace, Severity: Note,
			Problem:     fmt.Sprintf("In container %s, %s is far below the grace period (%s).", w.Name, timeout, secs(w.Grace)),
			Consequence: "Sidekiq interrupts its jobs when -t is up, however much of the grace period is left.",
			Fix:         fmt.Sprintf("Start Sidekiq with -t %.0f, unless its config file or the image sets that already.", (w.Grace - podspec.RequeueTime).Seconds()),
		})
	}
}
