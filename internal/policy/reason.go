package policy

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/busyhold/busyhold/internal/prose"
	"github.com/busyhold/busyhold/internal/trigger"
)

// A Reason names what decided the value. The names appear in Kubernetes events.
type Reason string

// The reasons for a decision.
const (
	NoWork          Reason = "NoWork"
	BelowActivation Reason = "BelowActivation"
	QueueMissing    Reason = "QueueMissing"
	Demand          Reason = "Demand"
	Smoothed        Reason = "Smoothed"
	Measuring       Reason = "Measuring"
	Paced           Reason = "Paced"
	Holding         Reason = "Holding"
	BusyPods        Reason = "BusyPods"
	AwaitingReports Reason = "AwaitingReports"
	SilentWorker    Reason = "SilentWorker"
	NoWorker        Reason = "NoWorker"
	LastPod         Reason = "LastPod"
)

// keepReason says why the pods to keep outweigh the demand.
func (d Decision) keepReason(a Assessment) Reason {
	switch {
	case a.Running == 0 && a.silence.reason != "":
		return a.silence.reason
	case a.Running == 0 && !a.protected:
		return AwaitingReports
	case !a.protecting:
		return LastPod
	case d.Mode == trigger.IdleFirst:
		return BusyPods
	}
	return Holding
}

// quietReason covers the decisions in which the value plays no part.
func (d Decision) quietReason(a Assessment) Reason {
	switch {
	case a.wake:
		return QueueMissing
	case d.Active:
		return cmp.Or(a.silence.reason, AwaitingReports)
	case d.Waiting+d.Due > 0:
		return BelowActivation
	}
	return NoWork
}

// Summary explains the decision in words that follow the workload's name.
func (d Decision) Summary() string {
	return fmt.Sprintf("wants %s: %s.", prose.Count(d.Replicas, "replica"), d.cause())
}

func (d Decision) cause() string {
	s := d.settings
	switch d.Reason {
	case NoWork:
		return "no job is waiting, due or running"
	case BelowActivation:
		return fmt.Sprintf("%s, which is not above activationJobs (%s)", d.jobs(), number(s.ActivationJobs))
	case QueueMissing:
		return "a queue does not exist yet, and a worker has to declare it"
	case AwaitingReports:
		return "a worker may hold a job that it has not reported yet"
	case SilentWorker:
		return "the worker on " + d.silence.where + " has stopped reporting, and may be stuck in a job"
	case NoWorker:
		return "pod " + d.silence.where + " is running but has no worker on this broker, so it may be busy on another"
	case Smoothed:
		return fmt.Sprintf("%s, but the backlog averaged %.0f over %s (%s a pod)",
			d.jobs(), d.Value-float64(d.Running), s.Smoothing, number(s.JobsPerPod))
	case Measuring:
		return d.jobs() + ", and it is measuring how fast the pods clear them"
	case Paced:
		return fmt.Sprintf("%s, which that many clear within %s", d.jobs(), s.ClearWithin)
	case Holding:
		return d.jobs() + ", and it holds every pod until no work is left"
	case BusyPods:
		return d.keptPods() + ", and " + d.jobs()
	case LastPod:
		return d.jobs() + ", and none has reached protectAfter"
	case Demand:
	}
	return fmt.Sprintf("%s (%s a pod)", d.jobs(), number(s.JobsPerPod))
}

func (d Decision) jobs() string {
	var c clauses
	c.add(d.Running, "job", "is running", "are running")
	c.add(d.Waiting, "job", "waits", "wait")
	c.add(d.Due, "job", "is due", "are due")
	if len(c) == 0 {
		return "no job of its queues is reported"
	}
	return prose.And(c)
}

func (d Decision) keptPods() string {
	var busy, unsure, unmarked int
	for _, v := range d.Pods {
		switch {
		case !v.Kept:
		case v.Load.State.protected():
			busy++
		case v.Load.State == Unsure:
			unsure++
		default:
			unmarked++
		}
	}
	var c clauses
	c.add(busy, "pod", "is busy", "are busy")
	c.add(unsure, "pod", "may have taken a job", "may have taken a job")
	c.add(unmarked, "pod", "is not yet first in line to go", "are not yet first in line to go")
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
