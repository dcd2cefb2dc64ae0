package policy

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/busyhold/busyhold/internal/prose"
)

// Summary explains the decision in words that follow the workload's name.
func (a Answer) Summary() string { return "wants " + a.ReplicasAndCause() }

// ReplicasAndCause is the end of a sentence: "2 replicas: 12 jobs wait (10 a pod)."
func (a Answer) ReplicasAndCause() string {
	return fmt.Sprintf("%s: %s.", prose.Count(a.Replicas, "replica"), a.cause())
}

func (a Answer) cause() string {
	s := a.settings
	switch a.Reason {
	case NoWork:
		if a.elsewhere > 0 {
			return "no job is waiting or due, and those that run are on stopping pods or in another workload"
		}
		return "no job is waiting, due or running"
	case BelowActivation:
		return fmt.Sprintf("%s, which is not above activationJobs (%s)", a.jobs(), number(s.ActivationJobs))
	case QueueMissing:
		return "a queue does not exist yet, and a worker has to declare it"
	case AwaitingReports:
		return "a worker may hold a job that it has not reported yet"
	case SilentWorker:
		return "the worker on " + a.where + " has stopped reporting, and may be stuck in a job"
	case NoWorker:
		return "pod " + a.where + " is running but has no worker on this broker, so it may be busy on another"
	case Scheduled:
		return a.jobs() + ", for which a worker has to be running"
	case Orphaned:
		return fmt.Sprintf("a worker died holding %s, which only a new one recovers", prose.Count(a.orphaned, "job"))
	case Held:
		return fmt.Sprintf("workers hold %s, and one has to be running to start them", prose.Count(a.held, "job"))
	case Prefetched:
		return fmt.Sprintf("%s, but %d of those are prefetched while other consumers are idle, and cannot go to a new pod", a.jobs(), a.hoarded)
	case Limited:
		return fmt.Sprintf("%s, but queue %q is limited by something other than free slots, so more pods would not help", a.jobs(), a.limited)
	case PodsFull:
		return fmt.Sprintf("%s, behind %s with no room", a.jobs(), prose.Count(a.fullPods, "pod"))
	case MaxWait:
		return a.waitArithmetic()
	case Smoothed:
		return fmt.Sprintf("%s, but the backlog averaged %.0f over %s (%s a pod)",
			a.jobs(), a.Value-float64(a.Running), s.Smoothing, number(s.JobsPerPod))
	case Measuring:
		return a.jobs() + ", and it is measuring how fast the pods clear them"
	case Paced:
		return fmt.Sprintf("%s, which that many clear within %s", a.jobs(), s.ClearWithin)
	case Holding:
		return a.jobs() + ", and it holds every pod until no work is left"
	case BusyPods:
		return a.keptPods() + ", and " + a.jobs()
	case LastPod:
		return a.jobs() + ", and none has reached protectAfter"
	case Demand:
	}
	return fmt.Sprintf("%s (%s a pod)", a.jobs(), number(s.JobsPerPod))
}

func (a Answer) waitArithmetic() string {
	w := a.wait
	jobs := fmt.Sprintf("%s, the oldest for %s", a.jobs(), prose.Span(a.OldestWait))
	limit := prose.Span(w.limit)
	switch {
	case w.measuring:
		return fmt.Sprintf("%s, and maxWait (%s) leaves time to measure how long they take", jobs, limit)
	case w.jobSeconds == 0:
		return fmt.Sprintf("%s, and too few have finished to tell how long they take, so each gets a slot within %s (%s a pod)",
			jobs, limit, number(a.settings.JobsPerPod))
	}
	return fmt.Sprintf("%s. On queue %q a job takes %s and %.3g arrive a second; a pod runs %s and takes %s to start, so that many meet maxWait (%s)",
		jobs, w.queue, prose.Span(time.Duration(w.jobSeconds*float64(time.Second))), w.arrivals, number(a.settings.JobsPerPod), prose.Span(a.podStart), limit)
}

func (a Answer) jobs() string {
	var c clauses
	c.add(a.Running, "job", "is running", "are running")
	c.add(a.Waiting, "job", "waits", "wait")
	c.add(a.Due, "job", "is due", "are due")
	if len(c) == 0 {
		return "no job of its queues is reported"
	}
	return prose.And(c)
}

func (a Answer) keptPods() string {
	var c clauses
	c.add(a.staying.busy, "pod", "is busy", "are busy")
	c.add(a.staying.unsure, "pod", "may have taken a job", "may have taken a job")
	c.add(a.staying.unmarked, "pod", "is not yet first in line to go", "are not yet first in line to go")
	return cmp.Or(strings.Join(c, ", "), "no pod is reported busy")
}

// clauses name their noun only once: "3 jobs are running", "1 waits".
type clauses []string

func (c *clauses) add(n int, noun, one, many string) {
	if n == 0 {
		return
	}
	if len(*c) == 0 {
		one, many = noun+" "+one, noun+"s "+many
	}
	if n == 1 {
		many = one
	}
	*c = append(*c, strconv.Itoa(n)+" "+many)
}

func number(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) }
