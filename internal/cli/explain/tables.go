package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/internal/status/prose"
	"github.com/busyhold/busyhold/internal/trigger"
)

var keptByInWords = map[string]string{"hold": ", but hold keeps every pod", "order": ", but not yet first in line to go"}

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
		return cmp.Or(trueFirst(a.KeptBy != "", b.KeptBy != ""), trueFirst(a.Jobs > 0, b.Jobs > 0), olderFirst(a.OldestJob, b.OldestJob))
	})
	rows := make([]row, len(pods))
	for i, pod := range pods {
		verdict, style := "removable", plain
		switch {
		case pod.State == "terminating":
			verdict, style = "leaving", dim
		case pod.KeptBy != "":
			verdict, style = "kept", green
		}
		rows[i] = row{[]string{pod.Name, jobsOfSlots(pod.Jobs, pod.Slots), jobAge(pod.OldestJob), verdict, why(pod, t, now)}, style}
	}
	p.table([]column{{"POD", left}, {"RUNNING", right}, {"OLDEST JOB", right}, {"VERDICT", left}, {"WHY", left}}, rows)
}

func why(pod status.Pod, t status.Trigger, now time.Time) string {
	text := pod.State
	switch pod.State {
	case "idle", "terminating":
	case "unsure", "silent":
		text = mayBeBusy(pod.Why, pod.Since, now)
	default:
		text += ": " + pod.Why
	}
	// A pod that needs no protection can be kept all the same, and the reverse.
	switch {
	case pod.State == "terminating":
	case pod.KeptBy != "":
		text += keptByInWords[pod.KeptBy]
	case pod.DeletionCost < 0:
		text += ", and marked to go first"
	case !pod.MayGo && t.Mode == string(trigger.LeastBusy):
		text += ", but least-busy keeps no pod"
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

// workers are listed in place of pods when busyhold sees none.
func (p *page) workers(t status.Trigger) {
	workers := slices.Clone(t.Workers)
	slices.SortStableFunc(workers, func(a, b status.Worker) int {
		return cmp.Or(trueFirst(a.Jobs > 0, b.Jobs > 0), olderFirst(a.OldestJob, b.OldestJob), cmp.Compare(a.Name, b.Name))
	})
	rows := make([]row, len(workers))
	for i, w := range workers {
		style, state := plain, "idle"
		switch {
		case w.Jobs > 0:
			state = "busy"
		case w.Unsure:
			state = "may have just taken a job"
		}
		if !w.Listening {
			state += ", and takes no new jobs from these queues"
		}
		if w.AutoAck {
			state, style = state+"; auto-ack hides its jobs", yellow
		}
		rows[i] = row{[]string{w.Name, jobsOfSlots(w.Jobs, w.Slots), jobAge(w.OldestJob), state}, style}
	}
	p.table([]column{{"WORKER", left}, {"RUNNING", right}, {"OLDEST JOB", right}, {"STATE", left}}, rows)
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
