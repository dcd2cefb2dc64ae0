package sim

import (
	"math"
	"slices"
)

const (
	hpaPeriod    = 15
	hpaTolerance = 0.1
	// One failed poll in raceOdds is taken for "inactive", which is far more than in KEDA.
	raceOdds = 10
)

// autoscaler is the state of KEDA and of the HPA.
type autoscaler struct {
	asking               int // the replica of busyhold that KEDA is connected to
	activeAt, answeredAt int
	pushed               bool // since the trigger last became active

	syncAt int
	advice []advice
}

type advice struct{ replicas, at int }

// ask returns busyhold's answer for each trigger, or nil for an error.
func (w *world) ask() []reading {
	a := &w.autoscaler
	if w.now < w.scalers[a.asking].upAt {
		a.asking = (a.asking + 1) % len(w.scalers)
	}
	if s := w.scalers[a.asking]; s.answers {
		a.answeredAt = w.now
		return s.last
	}
	return nil
}

// cronPods is what the cron trigger asks for, or 0 outside its window.
func (w *world) cronPods() (pods int) {
	for _, i := range w.Incidents {
		if i.Kind == cron && w.now >= i.At && w.now < i.At+i.Lasts {
			pods = max(pods, i.Pods)
		}
	}
	return pods
}

// runKEDA scales to and from zero. An error uses up the cooldown, and KEDA now
// and then mistakes one for "inactive".
func (w *world) runKEDA() {
	a, answers := &w.autoscaler, w.ask()
	switch {
	case w.cluster.keptAwake && w.now%w.Poll == 0:
		a.activeAt = w.now
		if w.cluster.replicas == 0 {
			w.checkForcedWaking()
			w.scale(1, w.now)
		}
	case answers == nil && !w.NoKubernetes && w.now%w.Poll == 0 && w.upTo(raceOdds) == 0:
		w.mistakeErrorForInactive()
	}
	if answers == nil {
		return
	}
	active := slices.IndexFunc(answers, func(r reading) bool { return r.Active })
	push := w.Push && active >= 0 && !a.pushed
	a.pushed = active >= 0
	switch {
	case !push && w.now%w.Poll != 0:
	case active >= 0 || w.cronPods() > 0:
		a.activeAt = w.now
		if w.cluster.replicas == 0 {
			if w.cronPods() == 0 {
				w.checkWaking(&answers[active])
			}
			w.scale(1, answers[0].trueAt)
		}
	case w.mayGoToZero():
		w.scale(0, answers[0].trueAt)
	}
}

func (w *world) mayGoToZero() bool {
	return w.MinPods == 0 && !w.cluster.keptAwake && w.cronPods() == 0 && w.now > w.autoscaler.activeAt+w.Cooldown
}

// mistakeErrorForInactive is judged as if on the last reading that busyhold had
// time to act on. A job taken after that is beyond any scaler's reach.
func (w *world) mistakeErrorForInactive() {
	if w.mayGoToZero() {
		w.scale(0, w.autoscaler.answeredAt-w.PatchLag-w.ViewLag-quorumEvery-1)
	}
}

// propose is the HPA's count for one metric. Near the target it adopts the pods that exist, surge included.
func (w *world) propose(usage float64, pods int) int {
	existing := w.cluster.count(anyPod)
	if math.Abs(1-usage/float64(existing)) > hpaTolerance {
		return pods
	}
	w.cluster.surgeAdopted = w.cluster.surgeAdopted || existing > w.cluster.replicas
	return existing
}

func (w *world) runHPA() {
	a, current := &w.autoscaler, w.cluster.replicas
	if w.now == 0 {
		a.advice = []advice{{current, 0}}
	}
	if w.now%hpaPeriod != a.syncAt || current == 0 {
		return
	}
	answers := w.ask()
	if answers == nil {
		return
	}
	proposal := w.propose(float64(w.cronPods()), w.cronPods())
	for i := range answers {
		r := &answers[i]
		w.checkValue(r)
		proposal = max(proposal, w.propose(r.Value/w.Settings.JobsPerPod, w.podsFor(r.Value)))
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
	if w.AtOnce {
		next = max(proposal, min(current, highest))
	}
	w.scale(min(max(next, w.MinPods, 1), w.MaxPods), answers[0].trueAt)
}

// podsFor works in thousandths, as KEDA and the HPA do.
func (w *world) podsFor(value float64) int {
	return int(math.Ceil(math.Trunc(value*1000) / math.Trunc(w.Settings.JobsPerPod*1000)))
}
