package policy

import (
	"cmp"
	"math"
	"time"

	"github.com/busyhold/busyhold/internal/trigger"
)

// A demand is what the jobs call for, before any pod is kept for being busy.
type demand struct {
	// value is in jobs, and pods is what the HPA would make of it.
	value  float64
	pods   int
	reason Reason

	// fullPods is set if the reason is PodsFull, and wait if it is MaxWait.
	fullPods int
	wait     waitPlan
	podStart time.Duration
	// late says why maxWait is not being met.
	late string

	// rates is nil unless a setting lets jobs wait.
	rates *rateMemory
}

type rateMemory struct {
	average   backlogAverage
	clearance clearance
	startup   startup
	usual     sample[float64] // the running jobs, smoothed
}

var noRates rateMemory

// computeDemand counts the jobs that pods can help with, unless a setting says that some may wait.
func computeDemand(r reading, w *work, b *backlog, current *size, last *rateMemory) demand {
	s := r.settings
	queued, running := float64(b.helpable+w.due-w.upcoming), float64(w.running-w.hoarded)
	d := demand{value: queued + running, reason: Demand}
	if w.hoarded > 0 {
		d.reason = Prefetched
	}

	last = cmp.Or(last, &noRates)
	switch {
	case s.MaxWait.IsSet() && !r.target.Job:
		d.meetMaxWait(r, w, b, current, last, running)
	case s.Smoothing > 0, s.ClearWithin > 0:
		d.slowDown(r, queued, running, current, last)
	case b.lasting && !r.target.Job:
		d.relieveFullPods(r, w, b, current)
	}

	if b.limited != "" {
		d.value = max(d.value, valueFor(min(b.limitedPods, current.pods), s))
		if b.helpable == 0 {
			d.reason = Limited
		}
	}
	d.pods = podsFor(d.value, s)
	if s.MaxWait.IsSet() {
		d.late = whyLate(r, b, d.pods, &cmp.Or(d.rates, &noRates).startup)
	}
	return d
}

// meetMaxWait leaves due jobs out: they are planned for once a worker has moved them to their queue.
func (d *demand) meetMaxWait(r reading, w *work, b *backlog, current *size, last *rateMemory, running float64) {
	d.rates = &rateMemory{startup: followStartup(r, w, &last.startup), usual: followUsualLoad(last.usual, running, r.now)}
	d.podStart = d.rates.startup.takes
	hasRoom := w.heldByListeners < w.listenerSlots
	aboutToBeTaken := hasRoom && !b.lasting
	if b.helpable == 0 || aboutToBeTaken {
		// Jobs that have ended, or that are only passing through the queue, may keep a pod but not add one.
		d.value = min(d.rates.usual.value+float64(b.helpable), max(running, valueFor(current.pods, r.settings)))
		// A count of random jobs varies by about its square root. Within half of that, a dip is not worth a pod's restart.
		if withNoise := d.value + math.Sqrt(d.value)/2; podsFor(withNoise, r.settings) == current.pods {
			d.value = withNoise
		}
		return
	}
	d.wait = planForWait(r, w, b, current, &d.rates.startup)
	d.value, d.reason = valueFor(max(1, d.wait.pods), r.settings), MaxWait
	if d.wait.urgent {
		d.outrunTolerance(r, current)
	}
}

// slowDown applies smoothing and clearWithin.
func (d *demand) slowDown(r reading, queued, running float64, current *size, last *rateMemory) {
	s := r.settings
	d.rates = new(rateMemory)
	if s.Smoothing > 0 {
		var average float64
		d.rates.average, average = last.average.add(queued, s.Smoothing, r.now)
		if podsFor(average+running, s) < podsFor(d.value, s) {
			d.value, d.reason = average+running, Smoothed
		}
	}
	if s.ClearWithin > 0 {
		d.rates.clearance = last.clearance.measure(queued+running, current.workingPods(), r.now)
		pods, reason := d.rates.clearance.limit(queued+running, podsFor(d.value, s), current.pods, s.ClearWithin, r.now)
		if reason != Demand {
			d.value, d.reason = valueFor(pods, s), reason
		}
	}
}

// relieveFullPods counts a pod that leaves jobs waiting as full, whichever
// queue's jobs it runs, and adds pods for the waiting ones. A jobsPerPod above
// a pod's slots says that a backlog is tolerated.
func (d *demand) relieveFullPods(r reading, w *work, b *backlog, current *size) {
	full, slots := w.podsWithoutRoom(r, b.confirmed)
	full = min(full+b.idlePods, current.pods)
	if full == 0 || r.settings.JobsPerPod > float64(slots) {
		return
	}
	plain := d.value
	d.value = max(plain, valueFor(full, r.settings)+float64(b.helpable))
	d.outrunTolerance(r, current)
	if d.value > plain {
		d.fullPods, d.reason = full, PodsFull
	}
}

// podsWithoutRoom counts the pods whose workers all hold jobs or take no more, and the most slots that one has.
func (w *work) podsWithoutRoom(r reading, confirmed bool) (pods, mostSlots int) {
	type host struct {
		pod  owner
		name string
	}
	hasRoom, slots := map[host]bool{}, map[host]int{}
	for i, o := range w.owners {
		worker := &r.snapshot.Workers[i]
		held, _ := jobsOf(worker)
		// A worker that has stopped listening may be on its way out, unless its pod is seen to stay.
		if !o.counts(r.target) || (!o.isPod() && !worker.Listening) {
			continue
		}
		h := host{pod: o}
		if !o.isPod() {
			h.name = cmp.Or(worker.Host, worker.Address, worker.ID)
		}
		hasRoom[h] = hasRoom[h] || (worker.Listening && (held == 0 || !confirmed))
		slots[h] += worker.Slots
		mostSlots = max(mostSlots, slots[h])
	}
	for _, room := range hasRoom {
		if !room {
			pods++
		}
	}
	return pods, mostSlots
}

// outrunTolerance raises a value that asks for more pods, but too few more for the HPA to act.
func (d *demand) outrunTolerance(r reading, current *size) {
	if podsFor(d.value, r.settings) <= current.pods {
		return
	}
	const justOver = 1
	d.value = max(d.value, valueFor(current.pods, r.settings)*(100+hpaTolerancePercent+justOver)/100)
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
