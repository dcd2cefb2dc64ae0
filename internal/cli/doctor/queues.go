package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/busyhold/busyhold/internal/podspec"
	"github.com/busyhold/busyhold/internal/status/prose"
	"github.com/busyhold/busyhold/internal/trigger"
)

// checkQueueNames is for RabbitMQ, where a name may hold a space. The other sources refuse one.
func (e *exam) checkQueueNames(t *queueTrigger) {
	i := slices.IndexFunc(t.settings.Query.Queues, func(name string) bool { return strings.Contains(name, " ") })
	if i < 0 || t.source != trigger.RabbitMQ || t.value("queueName") != "" {
		return
	}
	e.add(Finding{
		ID: spaceInQueue, Severity: Note,
		Problem:     fmt.Sprintf("%s: %q is the name of one queue.", t.label, t.settings.Query.Queues[i]),
		Consequence: "If several were meant, none of them is counted.",
		Fix:         "Separate the names in queues with commas.",
	})
}

// checkWorkerQueues compares sidekiq -q or celery -Q with the triggers, unless one of them is invalid.
func (e *exam) checkWorkerQueues(w podspec.Worker) {
	i := slices.IndexFunc(e.triggers, func(t *queueTrigger) bool { return t.ours && t.source == w.System })
	if i < 0 || e.anyTrigger(func(t *queueTrigger) bool { return t.invalid != nil }) {
		return
	}
	unlisted := slices.DeleteFunc(slices.Clone(w.Queues), func(queue string) bool {
		return e.anyTrigger(func(t *queueTrigger) bool { return t.source == w.System && e.reads(t, queue) })
	})
	if len(unlisted) == 0 {
		return
	}
	f := Finding{
		ID: unlistedQueue, Severity: Warning,
		Problem:     fmt.Sprintf("Container %s takes jobs from %s, which no trigger selects.", w.Name, prose.And(unlisted)),
		Consequence: e.triggers[i].effect("Those jobs neither wake the workload nor add pods, and a pod that has just taken one can be removed."),
		Fix:         "List each of the worker's queues in the trigger's queues.",
	}
	for _, queue := range unlisted {
		if typed := e.inAnotherCase(queue); typed != "" {
			f.Fix += fmt.Sprintf(" Letter case counts: write %s for %s.", queue, typed)
		}
	}
	e.add(f)
}

// inAnotherCase returns the name under which a trigger nearly has the queue, or "".
func (e *exam) inAnotherCase(queue string) string {
	for _, t := range e.triggers {
		for _, typed := range t.settings.Query.Queues {
			if strings.EqualFold(typed, queue) {
				return typed
			}
		}
	}
	return ""
}

// reads knows the keys of KEDA's triggers too.
func (e *exam) reads(t *queueTrigger, queue string) bool {
	list := t.value("listName")
	isKEDAs := list == queue || t.value("queueName") == queue || strings.HasSuffix(":"+list, ":queue:"+queue)
	return isKEDAs || (t.settings.LearnsQueues && !e.isJob()) || t.settings.Query.Selects(queue)
}
