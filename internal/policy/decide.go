package policy

import (
	"math"
	"time"

	"github.com/busyhold/busyhold/internal/trigger"
)

// A Decision is what KEDA is told, and why.
type Decision struct {
	Active bool
	// Value is the metric, and Replicas what the HPA will make of it.
	Value    float64
	Replicas int
	Reason   Reason

	Waiting, Due, Running int
	// Keep is the number of pods that the value leaves room for whatever the demand.
	Keep int
	// Mode is the mode in force, and Fallback why it is not idle-first where
	// that was wanted.
	Mode     trigger.Mode
	Fallback string
	Pods     []Verdict

	settings *trigger.Settings
	silence  silence
}

// Decide turns the trigger's latest assessment into a decision. others are the
// assessments of the workload's other busyhold triggers.
func (h *History) Decide(own Assessment, others []Assessment, t Target, now time.Time) Decision {
	s := &h.settings
	all := append([]Assessment{own}, others...)
	d := Decision{
		Waiting: own.Waiting, Due: own.Due, Running: own.Running,
		Mode: s.ScaleIn, Pods: merge(t, all), settings: s, silence: own.silence,
	}
	switch {
	case t.Job:
		d.Mode = trigger.LeastBusy
	case d.Mode == trigger.Auto || d.Mode == trigger.IdleFirst:
		d.Mode = trigger.IdleFirst
		if d.Fallback = obstacle(t, all, d.Pods); d.Fallback != "" {
			d.Mode = trigger.Hold
		}
	}
	wantMarks(t, all, d.Pods)

	working := own.Running > 0 || own.unseen || (own.protected && d.Mode != trigger.LeastBusy)
	d.Active = working || own.wake || float64(own.Waiting+own.Due) > s.ActivationJobs
	h.active, h.idle = d.Active, !d.Active

	size := h.fleet.update(&own, others, t, h.asked, h.podsFor(float64(own.Running)), now)
	d.Value, d.Reason = h.demand(own, size, now)
	h.asked = h.podsFor(d.Value)

	if working && d.Mode != trigger.LeastBusy {
		d.Keep = max(1, h.keep(&d, own, t, size))
	}
	if floor := float64(d.Keep) * h.target(); floor > d.Value {
		d.Value, d.Reason = floor, d.keepReason(own)
	}
	if d.Value == 0 || !d.Active {
		d.Reason = d.quietReason(own)
	}
	if d.Active {
		d.Replicas = max(1, h.podsFor(d.Value))
	}
	return d
}

// demand returns the jobs to scale for: all of them, unless a pace is set.
func (h *History) demand(a Assessment, size int, now time.Time) (float64, Reason) {
	s := &h.settings
	backlog, running := float64(a.Waiting+a.Due), float64(a.Running)
	value, reason := backlog+running, Demand
	if s.Smoothing > 0 {
		if average := h.smoother.add(backlog, s.Smoothing, now); h.podsFor(average+running) < h.podsFor(value) {
			value, reason = average+running, Smoothed
		}
	}
	if s.ClearWithin > 0 {
		working := a.workers.hosts
		if a.workers.partial || working == 0 || working < a.workers.most {
			working = size
		}
		h.pacer.record(backlog+running, working, now)
		if pods, why := h.pacer.limit(backlog+running, h.podsFor(value), size, s.ClearWithin, now); why != Demand {
			value, reason = float64(pods)*h.target(), why
		}
	}
	return value, reason
}

// keep returns how many pods must stay, and sets Kept on them.
func (h *History) keep(d *Decision, own Assessment, t Target, size int) int {
	switch {
	case !own.protecting:
		return 0
	case d.Mode == trigger.IdleFirst:
		return min(size, h.keepBusy(t, d.Pods))
	}
	for i := range d.Pods {
		d.Pods[i].Kept = !t.leaving(d.Pods[i].Pod)
	}
	return size
}

// target is jobsPerPod as the HPA gets it: KEDA cuts it to thousandths.
func (h *History) target() float64 {
	return max(1, math.Floor(h.settings.JobsPerPod*1000)) / 1000
}

func (h *History) podsFor(jobs float64) int {
	const roundingError = 1e-9
	return int(math.Ceil(jobs/h.target() - roundingError))
}
