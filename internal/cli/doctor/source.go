package doctor

import (
	"fmt"
	"slices"

	"github.com/busyhold/busyhold/internal/podspec"
	"github.com/busyhold/busyhold/internal/trigger"
)

// checkSource compares a trigger's source with the job system that the pods are seen to run.
func (e *exam) checkSource(t *queueTrigger) {
	if e.pod == nil || t.invalid != nil {
		return
	}
	workers := e.pod.Workers("")
	if slices.ContainsFunc(workers, func(w podspec.Worker) bool { return w.System == t.source }) {
		return
	}
	w := workers[0]
	// Beside a trigger that does follow the worker, this one may count something else on purpose.
	if e.anyTrigger(func(other *queueTrigger) bool { return other.scales() && other.source == w.System }) {
		return
	}
	f := Finding{ID: wrongSource, Severity: Error, Consequence: "Its running jobs read as none, so their pods are removed, and the workload can go to zero under them."}
	runs := trigger.Lookup(w.System).Title
	switch {
	case t.source == trigger.RabbitMQ && w.System == trigger.Celery:
		f.Consequence = "Unless task_acks_late is set, Celery acknowledges a task before it runs it. " +
			"RabbitMQ then shows a busy pod as idle, the pod is removed, and the task is lost."
		f.Fix = "Use source: celery, which follows the workers' heartbeats. `busyhold init` prints that change."
	case t.source == trigger.RabbitMQ:
		return // any program may consume from RabbitMQ too
	case w.Visible:
		f.Fix = fmt.Sprintf("Use source: %s.", w.System)
	case w.Other != "" && t.source == trigger.Sidekiq:
		runs, f.Fix = w.Other, "Use one of KEDA's own triggers, since busyhold has no source for it."
	default:
		return
	}
	if t.observes() {
		f.Consequence = "The trial does not see the running jobs, so its report is wrong."
	}
	f.Problem = fmt.Sprintf("%s has source: %s, and container %s runs %s.", t.label, t.source, w.Name, runs)
	e.add(f)
}
