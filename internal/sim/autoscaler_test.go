package sim

import (
	"math"
	"slices"
)

const (
	hpaPeriod    = 15
	hpaTolerance = 0.1
)

// autoscaler is the state of KEDA and of the HPA.
type autoscaler struct {
	asking   int // the replica of busyhold that KEDA is connected to
	activeAt int
	pushed   bool // since the trigger last became active

	syncAt int
	advice []advice
}

type advice struct{ replicas, at int }

// ask returns busyhold's answer, or nil for an error.
func (w *world) ask() *reading {
	a := &w.autoscaler
	if w.now < w.scalers[a.asking].upAt {
		a.asking = (a.asking + 1) % len(w.scalers)
	}
	if s := w.scalers[a.asking]; s.answers {
		return &s.last
	}
	return nil
}

// runKEDA scales to and from zero. An error changes nothing, and so uses up the cooldown.
func (w *world) runKEDA() {
	a, r := &w.autoscaler, w.ask()
	if r == nil {
		return
	}
	push := w.Push && r.Active && !a.pushed
	a.pushed = r.Active
	switch {
	case !push && w.now%w.Poll != 0:
	case r.Active:
		a.activeAt = w.now
		if w.cluster.replicas == 0 {
			w.checkWaking(r)
			w.scale(1, r)
		}
	case w.MinPods == 0 && w.now > a.activeAt+w.Cooldown:
		w.scale(0, r)
	}
}

func (w *world) runHPA() {
	a, current := &w.autoscaler, w.cluster.replicas
	if w.now == 0 {
		a.advice = []advice{{current, 0}}
	}
	if w.now%hpaPeriod != a.syncAt || current == 0 {
		return
	}
	r := w.ask()
	if r == nil {
		return
	}
	w.checkValue(r)

	// Near the target it adopts the pods that exist, surge included.
	proposal := w.podsFor(r.Value)
	if existing := w.cluster.count(anyPod); math.Abs(1-r.Value/(w.Settings.JobsPerPod*float64(existing))) <= hpaTolerance {
		proposal = existing
	}
	a.advice = slices.DeleteFunc(a.advice, func(old advice) bool { return w.now-old.at >= w.Window })
	highest := proposal
	for _, old := range a.advice {
		highest = max(highest, old.replicas)
	}
	a.advice = append(a.advice, advice{proposal, w.now})

	// Without behavior, the window's maximum applies upwards too.
	next := min(highest, max(2*current, 4))
	if w.Behavior {
		next = min(max(proposal, min(current, highest)), max(2*current, current+4))
	}
	w.scale(min(max(next, w.MinPods, 1), w.MaxPods), r)
}

// podsFor works in thousandths, as KEDA and the HPA do.
func (w *world) podsFor(value float64) int {
	return int(math.Ceil(math.Trunc(value*1000) / math.Trunc(w.Settings.JobsPerPod*1000)))
}
