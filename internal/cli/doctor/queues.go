package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/busyhold/busyhold/internal/jobsystem"
	"github.com/busyhold/busyhold/internal/podspec"
	"github.com/busyhold/busyhold/internal/prose"
)

// checkQueueNames is for RabbitMQ, where a name may hold a space. A Sidekiq trigger refuses one.
func (e *exam) checkQueueNames(t *queueTrigger) {
	i := slices.IndexFunc(t.settings.Query.Queues, func(name string) bool { return strings.Contains(name, " ") })
	if i < 0 || t.source != jobsystem.RabbitMQ || t.value("queueName") != "" {
		return
	}
	e.add(Finding{
		ID: spaceInQueue, Severity: Note,
		Problem:     fmt.Sprintf("%s: %q is the name of one queue.", t.label, t.settings.Query.Queues[i]),
		Consequence: "If several were meant, none of them is counted.",
		Fix:         "Separate the names in queues with commas.",
	})
}

// checkWorkerQueues compares sidekiq -q with the triggers, unless one of them is invalid.
func (e *exam) checkWorkerQueues(w podspec.Worker) {
	onSidekiq := e.anyTrigger(func(t *queueTrigger) bool { return t.ours && t.source == jobsystem.Sidekiq })
	if !onSidekiq || w.System != podspec.Sidekiq || e.anyTrigger(func(t *queueTrigger) bool { return t.invalid != nil }) {
		return
	}
	unlisted := slices.DeleteFunc(slices.Clone(w.Queues), func(queue string) bool {
		return e.anyTrigger(func(t *queueTrigger) bool { return t.readsSidekiq(queue) })
	})
	if len(unlisted) == 0 {
		return
	}
	e.add(Finding{
		ID: unlistedQueue, Severity: Warning,
		Problem:     fmt.Sprintf("Container %s takes jobs from %s, which no trigger selects.", w.Name, prose.And(unlisted)),
		Consequence: "Those jobs neither wake the workload nor add pods, and a pod that has just taken one can be removed.",
		Fix:         "List each -q of Sidekiq in the trigger's queues.",
	})
}

func (t *queueTrigger) readsSidekiq(queue string) bool {
	return t.source == jobsystem.Sidekiq && (t.settings.Query.Selects(queue) || strings.HasSuffix(":"+t.value("listName"), ":queue:"+queue))
}
