package policy

import (
	"fmt"
	"math"
	"time"

	"github.com/busyhold/busyhold/internal/prose"
)

const (
	// hpaPeriod is how long a new value may wait for the HPA to look at it.
	hpaPeriod = 15 * time.Second
	// aimPercent of maxWait is planned for. The rest is for what is not measured.
	aimPercent = 90
)

// A waitPlan is the arithmetic behind the pods that maxWait calls for.
type waitPlan struct {
	pods int
	// urgent means that jobs will be late unless there are more pods.
	urgent bool

	// The rest describes the queue that needs the most.
	queue      string
	limit      time.Duration
	jobSeconds float64 // zero if not measured yet
	arrivals   float64
	measuring  bool
}

// planForWait returns the fewest pods that start every waiting job in time:
// those that work now, and enough more for what they will not get to.
func planForWait(r reading, w *work, b *backlog, current *size, start *startup) waitPlan {
	perPod := r.settings.JobsPerPod
	var plan waitPlan
	// The extra slots that it takes on new pods, and on those that are starting and so will come sooner.
	onNewPods, onStartingPods := float64(b.unfollowed), float64(b.unfollowed)
	inUse, greatestNeed := 0.0, -1.0
	for _, f := range b.flows {
		if f.waiting == 0 || f.isLimited(r.now) {
			continue
		}
		limit := r.settings.MaxWait.For(f.queue)
		need := f.extraSlots(limit, hpaPeriod+start.takes, r.now)
		sooner := need
		if need.jobSeconds > 0 {
			sooner = f.extraSlots(limit, start.remaining, r.now)
		}
		onNewPods, onStartingPods, inUse = onNewPods+need.slots, onStartingPods+sooner.slots, inUse+f.held.slots
		plan.urgent = plan.urgent || need.urgent
		if need.slots > greatestNeed {
			greatestNeed = need.slots
			plan.queue, plan.limit, plan.measuring = f.queue, limit, need.measuring
			plan.jobSeconds, plan.arrivals = need.jobSeconds, f.lastingArrivals()
		}
	}

	// Settled pods are those that are not still starting: they work, or have stopped taking jobs.
	// Slots in use count too, since a new worker takes jobs before the broker shows the worker.
	working := int(inUse / perPod)
	if current.workers.least > 0 || current.workers.incomplete {
		working = max(working, current.workingPods())
	}
	settled := min(working+w.quietPods(r.target), current.pods)

	extra, starting := onNewPods, float64(current.pods-settled)*perPod
	if starting > 0 && onNewPods > starting {
		// What the starting pods cannot do falls to new ones, which have less time and so need more slots for it.
		extra = starting
		if shortfall := onStartingPods - starting; shortfall > 0 {
			extra += shortfall * onNewPods / onStartingPods
		}
	}
	plan.pods = settled + podsFor(min(extra, float64(b.helpable)), r.settings)
	// Giving pods back in the middle of a backlog would only mean starting them again.
	if plan.measuring || 2*plan.pods > current.pods {
		plan.pods = max(plan.pods, current.pods)
	}
	return plan
}

// quietPods counts the pods that are staying, and whose workers take no new jobs.
func (w *work) quietPods(t *Target) (quiet int) {
	for i, pod := range w.pods {
		if pod.hasWorker && !pod.listening && !t.leaving(&t.Pods[i]) {
			quiet++
		}
	}
	return quiet
}

type slotNeed struct {
	slots             float64
	jobSeconds        float64 // zero unless the slots come from a measured rate
	urgent, measuring bool
}

// extraSlots returns what a queue needs beyond the slots that it has, if more take that long to come.
func (f flow) extraSlots(limit, delay time.Duration, now time.Time) slotNeed {
	aim := limit * aimPercent / 100
	jobSeconds, measured := f.cost.seconds()
	hasTime := now.Sub(f.oldest)+delay < aim
	switch {
	case !measured && hasTime:
		return slotNeed{measuring: true}
	case !measured, !hasTime && f.isStuck(limit, now):
		return slotNeed{slots: float64(f.waiting), urgent: true}
	}

	takenASecond := f.held.slots / jobSeconds
	need := slotNeed{jobSeconds: jobSeconds}
	for arrivedAt, jobs := range f.byArrival() {
		// Jobs that are late anyway are not worth any number of pods.
		left := max(aim-now.Sub(arrivedAt), limit/4)
		usable := max(left-delay, limit/4)
		unserved := float64(jobs) - takenASecond*left.Seconds()
		need.slots = max(need.slots, unserved*min(1, jobSeconds/usable.Seconds()))
	}
	need.urgent = need.slots > 0
	keepingUp := (f.lastingArrivals() - takenASecond) * jobSeconds
	need.slots = min(max(need.slots, keepingUp), float64(f.waiting))
	return need
}

// isStuck reports whether the jobs in the slots have proved longer than was
// measured, so that the rate no longer says when a slot will be free.
func (f flow) isStuck(limit time.Duration, now time.Time) bool {
	stalled := now.Sub(f.stall.since)
	if stalled <= countersLag {
		return false
	}
	jobSeconds, _ := f.cost.seconds()
	isLate := now.Sub(f.oldest) > limit
	return stalled.Seconds() > jobSeconds || (isLate && stalled > limit/4)
}

// whyLate says why maxWait is not being met, or is empty if it is.
func whyLate(r reading, b *backlog, pods int, start *startup) string {
	for _, f := range b.flows {
		limit := r.settings.MaxWait.For(f.queue)
		if f.waiting == 0 {
			continue
		}
		isLate, most := r.now.Sub(f.oldest) > limit, r.target.MaxReplicas
		switch {
		case most > 0 && pods > most && (isLate || r.target.Replicas >= most):
			return fmt.Sprintf("it takes %d pods, and maxReplicaCount allows %d", pods, most)
		case !isLate:
		case f.isLimited(r.now):
			return fmt.Sprintf("something other than the pods limits queue %q", f.queue)
		case start.failed > 0:
			return prose.Count(start.failed, "new pod") + " failed to start in the usual time"
		case hpaPeriod+start.takes > limit:
			return fmt.Sprintf("a new pod takes %s to start, and queue %q may wait only %s; keep spare pods with minReplicaCount",
				prose.Span(start.takes), f.queue, prose.Span(limit))
		default:
			return fmt.Sprintf("queue %q grew faster than pods could be started", f.queue)
		}
	}
	return ""
}

// followUsualLoad smooths the number of running jobs, which under steady traffic
// would otherwise add and remove a pod at every other look. It follows a great change at once.
func followUsualLoad(last sample[float64], running float64, now time.Time) sample[float64] {
	const memorySeconds = 10
	if running < last.value/2 || running > 2*last.value {
		return sample[float64]{now, running}
	}
	fade := math.Exp(-now.Sub(last.at).Seconds() / memorySeconds)
	return sample[float64]{now, last.value*fade + running*(1-fade)}
}
