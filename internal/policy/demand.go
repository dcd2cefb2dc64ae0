package policy

import "math"

// A demand is what the jobs call for, before any pod is kept for being busy.
type demand struct {
	// value is in jobs, and pods is what the HPA would make of it.
	value  float64
	pods   int
	reason Reason

	// fullPods is set if the reason is PodsFull, wait if it is MaxWait, and start wherever maxWait applies.
	fullPods int
	wait     waitPlan
	start    startup
}

// computeDemand counts the jobs that pods can help with, unless maxWait says that some may wait.
func (a *assessment) computeDemand(contacts []*contact) {
	b, d := &a.backlog, &a.demand
	running := float64(a.running - a.capacity.hoarded)
	d.value, d.reason = float64(b.helpable+a.due-a.upcoming)+running, Demand
	if a.capacity.hoarded > 0 {
		d.reason = Prefetched
	}

	switch {
	case a.target.Job:
	case a.Settings.MaxWait.IsSet():
		d.start = a.followStartup(contacts)
		a.meetMaxWait(running)
	case b.lasting:
		a.relieveFullPods()
	}

	if b.limited != "" {
		d.value = max(d.value, a.valueFor(min(b.limitedPods, a.state.size.pods)))
		if b.helpable == 0 {
			d.reason = Limited
		}
	}
	d.pods = a.podsFor(d.value)
	a.state.size.request(d.pods, a.now)
}

// relieveFullPods counts a pod that leaves jobs waiting as full, whichever
// queue's jobs it runs, and adds pods for the waiting ones. A jobsPerPod above
// a pod's slots says that a backlog is tolerated.
func (a *assessment) relieveFullPods() {
	full, slots := a.podsWithoutRoom()
	full = min(full+a.backlog.idlePods, a.state.size.pods)
	if full == 0 || a.Settings.JobsPerPod > float64(slots) {
		return
	}
	d := &a.demand
	plain := d.value
	d.value = max(plain, a.valueFor(full)+float64(a.backlog.helpable))
	a.outrunTolerance()
	if d.value > plain {
		d.fullPods, d.reason = full, PodsFull
	}
}

// podsWithoutRoom counts the pods whose workers all hold jobs or take no more, and the most slots that one has.
func (a *assessment) podsWithoutRoom() (pods, mostSlots int) {
	hasRoom, slots := map[string]bool{}, map[string]int{}
	for _, w := range a.workers {
		// A worker that takes no more may be on its way out, unless its pod is seen to stay.
		if !w.ours || w.silent || !w.serves || (!w.pod.isPod() && !w.Taking) {
			continue
		}
		pod := w.host()
		if w.pod.isPod() {
			pod = a.target.Pods[w.pod].UID
		}
		hasRoom[pod] = hasRoom[pod] || (w.Taking && (w.jobs == 0 || !a.backlog.confirmed))
		slots[pod] += a.slotsOf(w)
		mostSlots = max(mostSlots, slots[pod])
	}
	for _, room := range hasRoom {
		if !room {
			pods++
		}
	}
	return pods, mostSlots
}

// outrunTolerance raises a value that asks for more pods, but too few more for the HPA to act.
func (a *assessment) outrunTolerance() {
	const justOver = 1
	if d, pods := &a.demand, a.state.size.pods; a.podsFor(d.value) > pods {
		d.value = max(d.value, a.valueFor(pods)*(100+hpaTolerancePercent+justOver)/100)
	}
}

// hpaTarget is jobsPerPod as the HPA gets it: KEDA cuts it to thousandths.
func (a *assessment) hpaTarget() float64 {
	return max(1, math.Floor(a.Settings.JobsPerPod*1000)) / 1000
}

func (a *assessment) valueFor(pods int) float64 { return float64(pods) * a.hpaTarget() }

func (a *assessment) podsFor(value float64) int {
	const roundingError = 1e-9
	return int(math.Ceil(value/a.hpaTarget() - roundingError))
}
