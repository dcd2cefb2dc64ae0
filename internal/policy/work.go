package policy

import (
	"math"
	"slices"

	"github.com/busyhold/busyhold/scalers"
)

// work is the part of a reading that concerns the workload.
type work struct {
	workers      []*worker
	podHasWorker []bool // for each of the target's pods; a silent worker does not count
	// queues are the reading's, with the jobs of workers that name no queue shared out among them.
	queues []scalers.Queue

	// running leaves out jobs that are overdue, or are not on a pod that is staying.
	waiting, due, running int
	// upcoming, orphaned and held are as in [scalers.Queue].
	upcoming, orphaned, held int
	backloggedQueues         int
	// inQueues is every running job of the queues, whoever runs it, and reported splits those that workers own up to.
	inQueues int
	reported struct{ ours, overdue, elsewhere int }

	capacity capacity
}

// capacity is about the workload's workers that take new jobs.
type capacity struct {
	// They are so many, on so many pods, with so many slots, and hold so many jobs from any queue.
	workers, pods, slots, jobs int
	// hoarded counts the jobs that some have prefetched while others have nothing to do.
	hoarded int
}

// countJobs adds up the jobs that are the workload's.
func (a *assessment) countJobs() {
	a.queues, a.due = slices.Clone(a.Reading.Queues), a.Reading.MaybeDue
	for _, q := range a.queues {
		if !q.Paused {
			a.waiting += q.Waiting
			a.due += q.Due
			a.upcoming += q.Upcoming
			a.orphaned += q.Orphaned
			a.held += q.Held
			a.backloggedQueues += min(1, q.Waiting)
		}
	}
	a.shareOut()
	for _, q := range a.queues {
		a.inQueues += q.Running
	}

	for _, w := range a.workers {
		a.countReported(w)
	}
	if !a.target.seesEveryPod() || a.target.count(a.target.mayWork) > 0 {
		// Workers' reports can be older than the queues' counts, so neither may cancel the other.
		notElsewhere := a.inQueues - a.reported.overdue - a.reported.elsewhere
		a.running = min(a.inQueues, max(a.reported.ours, notElsewhere))
	}
	a.countCapacity()
}

func (a *assessment) countReported(w *worker) {
	if w.silent {
		return
	}
	for _, job := range w.Jobs {
		switch {
		case !a.selects(w, job):
		case !w.ours:
			a.reported.elsewhere += job.Count
		case a.isOverdue(job.AgeAtLeast(a.now)):
			a.reported.overdue += job.Count
		default:
			a.reported.ours += job.Count
		}
	}
}

func (a *assessment) countCapacity() {
	c := &a.capacity
	podsWorth, anyIdle, anyPrefetches := int(math.Ceil(a.jobsPerPod())), false, false
	for _, w := range a.workers {
		if !w.ours || !w.takesJobs() {
			continue
		}
		c.workers++
		c.slots += a.slotsOf(w)
		c.jobs += w.jobs
		anyIdle, anyPrefetches = anyIdle || w.jobs == 0, anyPrefetches || w.Prefetches
		// A little over jobsPerPod may be the user's way of asking for spare slots.
		if w.Prefetches && w.selected > 2*podsWorth {
			c.hoarded += w.selected - podsWorth
		}
	}
	c.pods = a.countTakingPods()
	if !anyIdle || !anyPrefetches || a.waiting > 0 {
		c.hoarded = 0
		return
	}
	// Until the reports show who has the rest, they fill the pods that there are, and no more.
	unreported, room := max(0, a.running-a.reported.ours), max(0, c.pods*podsWorth-a.reported.ours+c.hoarded)
	c.hoarded = min(c.hoarded+max(0, unreported-room), max(0, a.running-1))
}

// slotsOf returns how many of the trigger's jobs a worker can hold, or 0 if that is unknown.
func (a *assessment) slotsOf(w *worker) int {
	if w.ServesAnyQueue() && w.Slots == 0 && a.waiting > 0 {
		return w.jobs // while jobs wait, it runs as many as it can
	}
	return a.statedSlots(w)
}

func (a *assessment) statedSlots(w *worker) (slots int) {
	for _, pool := range w.Pools {
		if !a.servesSomeQueue(pool) {
			continue
		}
		if pool.Slots == 0 {
			return w.Slots
		}
		slots += pool.Slots
	}
	return slots
}

// countTakingPods counts the pods whose workers take jobs. It serves the arithmetic of demand, and never keeps a pod.
func (a *assessment) countTakingPods() int {
	pods, hosts, unmatchedWorkers := map[owner]bool{}, map[string]bool{}, 0
	for _, w := range a.workers {
		switch {
		case !w.ours || !w.takesJobs():
		case w.pod.isPod():
			pods[w.pod] = true
		default:
			hosts[w.host()] = true
			unmatchedWorkers++
		}
	}
	if !a.target.known() {
		return len(hosts)
	}
	// Behind a proxy, the pods that show no worker are those of the workers that show no pod.
	hidden := a.podsWithoutWorker() + a.target.unfoundPods()
	if a.Reading.Problem(scalers.WorkersUntraced) == "" {
		hidden = min(hidden, unmatchedWorkers)
	}
	return len(pods) + hidden
}

func (a *assessment) podsWithoutWorker() (n int) {
	for i := range a.target.Pods {
		if a.target.runs(&a.target.Pods[i]) && !a.podHasWorker[i] {
			n++
		}
	}
	return n
}
