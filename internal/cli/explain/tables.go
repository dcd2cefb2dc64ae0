package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/busyhold/busyhold/internal/prose"
	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/internal/trigger"
)

const (
	keptByHold         = ", but hold keeps every pod"
	notKeptByLeastBusy = ", but least-busy keeps no pod"
)

var keptByInWords = map[string]string{"hold": keptByHold, "order": ", but not yet first in line to go"}

// stateInWords also serves for an older server, which sends no [status.Pod.Doubt].
var stateInWords = map[string]string{
	"silent":  "its worker stopped reporting",
	"unsure":  "may have just taken a job",
	"covered": "its grace period covers its jobs",
	"young":   "no job has reached protectAfter",
	"overdue": "past protectUntil",
}

func (p *page) queues(queues []status.Queue) {
	queues = slices.Clone(queues)
	if len(queues) > maxRows {
		jobs := func(q status.Queue) int { return q.Waiting + q.Due + q.Running }
		slices.SortStableFunc(queues, func(a, b status.Queue) int { return cmp.Compare(jobs(b), jobs(a)) })
	}
	rows := make([]row, len(queues))
	for i, q := range queues {
		rows[i].cells = []string{q.Name, strconv.Itoa(q.Waiting), strconv.Itoa(q.Due), strconv.Itoa(q.Running), ""}
		if q.Paused {
			rows[i].cells[4], rows[i].style = "paused", yellow
		}
	}
	p.table([]column{{"QUEUE", left}, {"WAITING", right}, {"DUE", right}, {"RUNNING", right}, {"", left}}, rows)
}

// pods lists kept pods with the oldest jobs first, since they delay scale-in the longest.
func (p *page) pods(t status.Trigger, now time.Time) {
	pods := slices.Clone(t.Pods)
	slices.SortStableFunc(pods, func(a, b status.Pod) int {
		return cmp.Or(trueFirst(a.Kept, b.Kept), trueFirst(a.Jobs > 0, b.Jobs > 0), olderFirst(a.OldestJob, b.OldestJob))
	})
	rows := make([]row, len(pods))
	for i, pod := range pods {
		verdict, style := "removable", plain
		switch {
		case pod.State == "terminating":
			verdict, style = "leaving", dim
		case pod.Kept:
			verdict, style = "kept", green
		}
		rows[i] = row{[]string{pod.Name, jobsOfSlots(pod.Jobs, pod.Slots), jobAge(pod.OldestJob), verdict, why(pod, t, now)}, style}
	}
	p.table([]column{{"POD", left}, {"RUNNING", right}, {"OLDEST JOB", right}, {"VERDICT", left}, {"WHY", left}}, rows)
}

func why(pod status.Pod, t status.Trigger, now time.Time) string {
	text := cmp.Or(stateInWords[pod.State], pod.State)
	if pod.Doubt != "" && pod.State != "terminating" {
		text = mayBeBusy(pod.Doubt, pod.DoubtSince, now)
	}
	// A pod that needs no protection can be kept all the same, and the reverse.
	switch {
	case pod.State == "terminating":
	case pod.Kept:
		text += keptByInWords[pod.KeptBy]
	case pod.DeletionCost < 0:
		text += ", and marked to go first"
	case pod.AtRisk && t.Mode == string(trigger.LeastBusy):
		text += notKeptByLeastBusy
	}
	if pod.PinsNode {
		text += "; pins its node"
	}
	return text
}

func mayBeBusy(doubt string, since, now time.Time) string {
	if since.IsZero() {
		return "may be busy: " + doubt
	}
	return fmt.Sprintf("may be busy: %s (for %s)", doubt, age(since, now))
}

// workers are listed in place of pods when busyhold has no access to Kubernetes.
func (p *page) workers(t status.Trigger, now time.Time) {
	workers := slices.Clone(t.Workers)
	slices.SortStableFunc(workers, func(a, b status.Worker) int {
		return cmp.Or(trueFirst(a.Jobs > 0, b.Jobs > 0), olderFirst(a.OldestJob, b.OldestJob), cmp.Compare(a.Name, b.Name))
	})
	rows := make([]row, len(workers))
	for i, w := range workers {
		verdict, style, state := "removable", plain, "idle"
		switch {
		case w.Jobs > 0:
			state = "busy"
		case w.Unsure:
			state = stateInWords["unsure"]
		}
		if !w.Listening {
			state += ", and takes no new jobs from these queues"
		}
		switch {
		case w.Kept:
			verdict, style = "kept", green
			if idle := w.Jobs == 0 && !w.Unsure; idle && w.Listening {
				state += keptByHold
			}
		case w.Jobs > 0 && t.Mode == string(trigger.LeastBusy):
			state += notKeptByLeastBusy
		}
		if w.AutoAck {
			state, style = state+"; auto-ack hides its jobs", yellow
		}
		rows[i] = row{[]string{w.Name, jobsOfSlots(w.Jobs, w.Slots), jobAge(w.OldestJob), verdict, state}, style}
	}
	p.table([]column{{"WORKER", left}, {"RUNNING", right}, {"OLDEST JOB", right}, {"VERDICT", left}, {"WHY", left}}, rows)
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func olderFirst(a, b status.Age) int {
	return cmp.Or(cmp.Compare(b.AtLeast(), a.AtLeast()), cmp.Compare(b.AtMost(), a.AtMost()))
}

func jobAge(a status.Age) string {
	if a == (status.Age{}) {
		return "-"
	}
	return a.String()
}

func jobsOfSlots(jobs, slots int) string {
	if slots == 0 {
		return strconv.Itoa(jobs)
	}
	return fmt.Sprintf("%d/%d", jobs, slots)
}

func age(since, now time.Time) string {
	if since.IsZero() {
		return "-"
	}
	return prose.Span(now.Sub(since))
}
