package policy

import (
	"math"

	"github.com/busyhold/busyhold/internal/trigger"
)

// A demand is what the jobs call for, before any pod is kept for being busy.
type demand struct {
	// value is in jobs, and pods is what the HPA would make of it.
	value  float64
	pods   int
	reason Reason

	backlog   backlogAverage
	clearance clearance
}

// computeDemand counts every job, unless smoothing or clearWithin asks for fewer pods.
func computeDemand(r reading, w *work, current *size, last *demand) demand {
	s := r.settings
	backlog, running := float64(w.waiting+w.due), float64(w.running)
	d := demand{value: backlog + running, reason: Demand}

	if s.Smoothing > 0 {
		var average float64
		d.backlog, average = last.backlog.add(backlog, s.Smoothing, r.now)
		if podsFor(average+running, s) < podsFor(d.value, s) {
			d.value, d.reason = average+running, Smoothed
		}
	}
	if s.ClearWithin > 0 {
		d.clearance = last.clearance.measure(backlog+running, current.workingPods(), r.now)
		pods, reason := d.clearance.limit(backlog+running, podsFor(d.value, s), current.pods, s.ClearWithin, r.now)
		if reason != Demand {
			d.value, d.reason = valueFor(pods, s), reason
		}
	}
	d.pods = podsFor(d.value, s)
	return d
}

// workingPods leaves out the pods that are still starting, where the broker lets them be told apart.
func (s *size) workingPods() int {
	exact := !s.workers.incomplete && s.workers.least == s.workers.most
	if exact && s.workers.least > 0 {
		return s.workers.least
	}
	return s.pods
}

// hpaTarget is jobsPerPod as the HPA gets it: KEDA cuts it to thousandths.
func hpaTarget(s *trigger.Settings) float64 {
	return max(1, math.Floor(s.JobsPerPod*1000)) / 1000
}

func valueFor(pods int, s *trigger.Settings) float64 { return float64(pods) * hpaTarget(s) }

func podsFor(value float64, s *trigger.Settings) int {
	const roundingError = 1e-9
	return int(math.Ceil(value/hpaTarget(s) - roundingError))
}
