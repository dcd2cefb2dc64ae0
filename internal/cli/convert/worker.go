package convert

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/busyhold/busyhold/internal/podspec"
	"github.com/busyhold/busyhold/internal/status/prose"
	"github.com/busyhold/busyhold/internal/trigger"
)

// OtherProgram names what the pods run in place of a worker that busyhold knows, such as RQ.
func (w Workload) OtherProgram() string {
	if w.Pod == nil {
		return ""
	}
	return w.Pod.Workers("")[0].Other
}

// workersSource is the job system that the user, the pod's command or a trial names, or "".
func (c *converter) workersSource() trigger.SystemName {
	source := c.Source
	if c.Pod != nil {
		source = cmp.Or(source, c.Pod.Workers("")[0].System)
	}
	for _, t := range c.Triggers {
		if trigger.IsOurs(t.Type, t.Metadata()) && trigger.Observes(t.Metadata()) {
			observed, _, _ := trigger.ParseTarget(t.Metadata())
			source = cmp.Or(source, observed)
		}
	}
	return source
}

func (c *converter) workers(source trigger.SystemName) []podspec.Worker {
	if c.Pod == nil {
		return nil
	}
	return slices.DeleteFunc(c.Pod.Workers(source), func(w podspec.Worker) bool { return w.System != source })
}

// workersQueues also reports whether those are all that the workers serve.
func (c *converter) workersQueues(source trigger.SystemName) (queues []string, complete bool) {
	workers := c.workers(source)
	complete = len(workers) > 0
	for _, w := range workers {
		queues = appendNew(queues, w.Queues...)
		complete = complete && len(w.Queues) > 0 && !w.QueuesUnknown
	}
	return appendNew(queues, c.Queues...), complete || len(c.Queues) > 0
}

func (c *converter) addWorkersQueues(t *Trigger, all []*Trigger) {
	if t.learnsQueues() && len(c.Queues) == 0 {
		return
	}
	unselected, complete := c.workersQueues(t.Source)
	for _, other := range all {
		unselected = other.lacks(unselected)
	}
	if len(all) > 1 && len(unselected) > 0 {
		t.note("No trigger selects %s, and which of them should cannot be seen.", prose.And(unselected))
		return
	}
	t.addQueues(unselected, nil)

	switch isNew := t.Existing == nil; {
	case isNew && t.get("queues")+t.get("queuePattern") == "":
		t.block("The worker's command does not show its queues. List them with init --queues.")
	case isNew && !complete && t.Source != trigger.RabbitMQ:
		t.note("The worker's command does not show all of its queues. If its config has more, add them with init --queues.")
	}
}

// setJobsPerPod leaves alone the number that a busyhold trigger has, which may be a choice.
func (c *converter) setJobsPerPod(t *Trigger) {
	const key = "jobsPerPod"
	slots := c.slots(t.Source)
	isChosen := t.get(key)+t.get("listLength")+t.get("value")+t.get("queueLength") != ""
	switch {
	case c.JobsPerPod != "":
		if t.Existing != nil {
			t.useOwnKeys()
		}
		t.set(key, c.JobsPerPod)
	case isChosen, t.learnsQueues():
	case slots > 0:
		t.set(key, strconv.Itoa(slots))
	case t.Existing == nil:
		t.set(key, cmp.Or(t.oldJobsPerPod, formatNumber(trigger.Lookup(t.Source).JobsPerPod)))
		t.note("How many jobs a pod runs at once cannot be seen, so jobsPerPod is %s. Correct it with init --jobs-per-pod.", t.get(key))
	}
}

// slots is how many jobs a pod runs at once, or 0 if any worker does not show it.
func (c *converter) slots(source trigger.SystemName) (total int) {
	for _, w := range c.workers(source) {
		if w.Concurrency == 0 {
			return 0
		}
		total += w.Concurrency
	}
	return total
}
