package policy

import (
	"fmt"
	"math"
	"time"

	"github.com/busyhold/busyhold/internal/status/prose"
)

const (
	// hpaPeriod is how long a new value may wait for the HPA to look at it.
	hpaPeriod = 15 * time.Second
	// aimPercent of maxWait is planned for. The rest is for what is not measured.
	aimPercent = 90
)

// meetMaxWait leaves due jobs out: they are planned for once a worker has moved them to their queue.
func (a *assessment) meetMaxWait(running float64) {
	b, d, pods := &a.backlog, &a.demand, a.state.size.pods
	usual := a.state.usualLoad.follow(running, a.now)
	aboutToBeTaken := a.capacity.jobs < a.capacity.slots && !b.lasting
	if b.helpable == 0 || aboutToBeTaken {
		// Jobs that have ended, or that are only passing through the queue, may keep a pod but not add one.
		d.value = min(usual+float64(b.helpable), max(running, a.valueFor(pods)))
		// A count of random jobs varies by about its square root. Within half of that, a dip is not worth a pod's restart.
		if withNoise := d.value + math.Sqrt(d.value)/2; a.podsFor(withNoise) == pods {
			d.value = withNoise
		}
		return
	}
	d.wait = a.planForWait()
	d.value, d.reason = a.valueFor(max(1, d.wait.pods)), MaxWait
	if d.wait.urgent {
		a.outrunTolerance()
	}
}

// usualLoad smooths the number of running jobs, which under steady traffic would otherwise add and remove a pod at every other look.
type usualLoad struct {
	jobs average
	at   time.Time
}

// follow takes a great change at once.
func (u *usualLoad) follow(running float64, now time.Time) float64 {
	const memory = 10 * time.Second
	elapsed := now.Sub(u.at)
	if usual := u.jobs.mean(); running <= usual/2 || running > 2*usual {
		u.jobs, elapsed = average{}, memory
	}
	u.jobs.add(running*elapsed.Seconds(), elapsed.Seconds(), elapsed, memory)
	u.at = now
	return u.jobs.mean()
}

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
func (a *assessment) planForWait() (plan waitPlan) {
	b, start, pods, perPod := &a.backlog, a.demand.start, a.state.size.pods, a.Settings.JobsPerPod
	// The extra slots that it takes on new pods, and on those that are starting and so will come sooner.
	onNewPods, onStartingPods := float64(b.unfollowed), float64(b.unfollowed)
	inUse, greatestNeed := 0.0, -1.0
	for _, f := range b.flows {
		if f.limit.applies(a.now) {
			continue
		}
		limit := a.Settings.MaxWait.For(f.queue)
		need := f.extraSlots(limit, hpaPeriod+start.takes, a.now)
		sooner := need
		if need.jobSeconds > 0 {
			sooner = f.extraSlots(limit, start.remaining, a.now)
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
	settled := min(max(int(inUse/perPod), a.capacity.pods)+a.quietPods(), pods)

	extra, starting := onNewPods, float64(pods-settled)*perPod
	if starting > 0 && onNewPods > starting {
		// What the starting pods cannot do falls to new ones, which have less time and so need more slots for it.
		extra = starting + max(0, onStartingPods-starting)*onNewPods/max(1, onStartingPods)
	}
	plan.pods = settled + a.podsFor(min(extra, float64(b.helpable)))
	// Giving pods back in the middle of a backlog would only mean starting them again.
	if plan.measuring || 2*plan.pods > pods {
		plan.pods = max(plan.pods, pods)
	}
	return plan
}

// quietPods counts the pods that are staying, and whose workers have stopped taking the queues' jobs.
func (a *assessment) quietPods() (quiet int) {
	takesJobs := map[owner]bool{}
	for _, w := range a.workers {
		if w.ours && w.pod.isPod() && w.serves && !w.silent {
			takesJobs[w.pod] = takesJobs[w.pod] || w.Taking
		}
	}
	for _, takes := range takesJobs {
		if !takes {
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
func (f *flow) extraSlots(limit, delay time.Duration, now time.Time) slotNeed {
	aim := limit * aimPercent / 100
	jobSeconds, measured := f.jobTime.seconds()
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
func (f *flow) isStuck(limit time.Duration, now time.Time) bool {
	stalled := now.Sub(f.limit.stall.since)
	if stalled <= countersLag {
		return false
	}
	jobSeconds, _ := f.jobTime.seconds()
	isLate := now.Sub(f.oldest) > limit
	return stalled.Seconds() > jobSeconds || (isLate && stalled > limit/4)
}

// whyLate says why maxWait is not being met, or is empty if it is.
func (a *assessment) whyLate() string {
	if !a.Settings.MaxWait.IsSet() {
		return ""
	}
	pods, start, most := a.demand.pods, a.demand.start, a.target.MaxReplicas
	for _, f := range a.backlog.flows {
		limit := a.Settings.MaxWait.For(f.queue)
		isLate := a.now.Sub(f.oldest) > limit
		switch {
		case most > 0 && pods > most && (isLate || a.target.Replicas >= most):
			return fmt.Sprintf("it takes %d pods, and maxReplicaCount allows %d", pods, most)
		case !isLate:
		case f.limit.applies(a.now):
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
