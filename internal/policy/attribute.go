package policy

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

// work is the part of a snapshot that concerns the workload.
type work struct {
	// running leaves out jobs that are overdue, or are not on a pod that is staying.
	waiting, due, running int
	// inQueues is every running job that the queues count, whoever runs it.
	inQueues int
	// upcoming is the part of due that needs no slot yet, and orphaned are jobs that a dead worker left behind.
	upcoming, orphaned int
	// held jobs are with workers that may not have started them.
	held int
	// hoarded is the part of running that consumers have prefetched while others have nothing to do.
	hoarded int
	// listeners are the workers that take new jobs. They have so many slots, and hold so many jobs from any queue.
	listeners, listenerSlots, heldByListeners int
	backloggedQueues                          int

	pods []podWork // one for each of the target's pods
	// reported splits the running jobs by the workers that report them.
	reported  reportedJobs
	listening workerCount
	// unmatched counts the workers that may be ours, and match no pod.
	unmatched int
	// owners has one for each of the snapshot's workers.
	owners []owner

	workMemory
}

type workMemory struct {
	// foreign holds the IDs of workers that are not ours, or no longer are. Without
	// it, each new pod would make them unmatched again until its own worker reported.
	foreign map[string]bool
}

// An owner is the position of a worker's pod in [Target.Pods], or one of these.
type owner int

const (
	// unmatched workers may be ours, but match no pod.
	unmatched owner = -1 - iota
	// foreign workers belong to another workload on the same queues.
	foreign
)

func (o owner) isPod() bool { return o >= 0 }

// counts reports whether the jobs of this owner's workers are the workload's to protect.
func (o owner) counts(t *Target) bool {
	if o.isPod() {
		return !t.leaving(&t.Pods[o])
	}
	return o == unmatched
}

// podWork says which workers a pod has.
type podWork struct {
	hasWorker bool
	// byHostname means that a worker reported a hostname, which no proxy can change.
	byHostname bool
	listening  bool
}

type reportedJobs struct {
	ours, overdue int
	elsewhere     int // on a pod that is leaving, or in another workload
}

// A workerCount bounds the pods behind the workers that take new jobs. The
// bounds differ when workers are connections, which a proxy may give one address.
type workerCount struct {
	least, most int
	incomplete  bool // the broker does not show every worker
}

// attribute matches workers to pods, and counts the jobs that are the workload's.
func attribute(r reading, last *workMemory) work {
	snapshot, t := r.snapshot, r.target
	w := work{due: snapshot.MaybeDue, pods: make([]podWork, len(t.Pods))}
	for _, q := range snapshot.Queues {
		w.inQueues += q.Running
		if !q.Paused {
			w.waiting += q.Waiting
			w.due += q.Due
			w.backloggedQueues += min(1, q.Waiting)
			w.upcoming += q.Upcoming
			w.orphaned += q.Orphaned
			w.held += q.Held
		}
	}

	w.owners = r.podIndex.ownersOf(snapshot.Workers)
	for i, o := range w.owners {
		if worker := &snapshot.Workers[i]; o.isPod() {
			pod := &w.pods[o]
			pod.hasWorker = true
			pod.byHostname = pod.byHostname || worker.Host != ""
			pod.listening = pod.listening || (worker.Listening && o.counts(t))
		}
	}
	w.foreign = last.foreign
	if t.known() {
		w.findForeign(r, last.foreign)
	}

	w.countJobs(r)
	w.countHeld(r)
	w.listening = w.countListening(snapshot)
	return w
}

// findForeign calls the unmatched workers foreign once every pod has a worker.
func (w *work) findForeign(r reading, known map[string]bool) {
	t := r.target
	everyPodHasAWorker := !t.lacksPods()
	for i := range t.Pods {
		if t.mayWork(&t.Pods[i]) && !w.pods[i].hasWorker {
			everyPodHasAWorker = false
		}
	}

	w.foreign = nil
	for i, o := range w.owners {
		id := r.snapshot.Workers[i].ID
		isForeign := o == unmatched && (everyPodHasAWorker || known[id])
		if isForeign {
			w.owners[i] = foreign
		}
		// The broker may report a terminating pod's worker for longer than Kubernetes does the pod.
		terminating := o.isPod() && t.Pods[o].Terminating
		if isForeign || terminating {
			w.foreign = put(w.foreign, id, true)
		}
	}
}

func (w *work) countJobs(r reading) {
	for i, o := range w.owners {
		if o == unmatched {
			w.unmatched++
		}
		for _, job := range r.snapshot.Workers[i].Jobs {
			switch {
			case !job.Selected:
			case !o.counts(r.target):
				w.reported.elsewhere += job.Count
			case r.isOverdue(job):
				w.reported.overdue += job.Count
			default:
				w.reported.ours += job.Count
			}
		}
	}
	if r.target.mayHaveWorkers() {
		// Workers' reports can be older than the queues' counts, so neither may cancel the other.
		w.running = min(w.inQueues, max(w.reported.ours, w.inQueues-w.reported.overdue-w.reported.elsewhere))
	}
}

// countHeld looks at how the jobs are spread over the workers that take new ones.
func (w *work) countHeld(r reading) {
	podsWorth, anyIdle := int(math.Ceil(r.settings.JobsPerPod)), false
	for i, o := range w.owners {
		worker := &r.snapshot.Workers[i]
		if !worker.Listening || !o.counts(r.target) {
			continue
		}
		all, selected := jobsOf(worker)
		w.listeners++
		w.listenerSlots += worker.Slots
		w.heldByListeners += all
		anyIdle = anyIdle || all == 0
		// A little over jobsPerPod may be the user's way of asking for spare slots.
		if worker.Prefetches && selected > 2*podsWorth {
			w.hoarded += selected - podsWorth
		}
	}
	if !anyIdle || w.waiting > 0 {
		w.hoarded = 0
	}
	w.hoarded = min(w.hoarded, max(0, w.running-1))
}

// oldestJob counts jobs from other queues only on a worker that is known to be ours.
func (w *work) oldestJob(r reading) (age time.Duration) {
	for i, o := range w.owners {
		worker, seenAt := &r.snapshot.Workers[i], r.now
		if worker.SignedOff {
			seenAt = worker.ReportedAt // any of its jobs may have ended since
		}
		for _, job := range worker.Jobs {
			isOurs := o.isPod() || (o == unmatched && job.Selected)
			if isOurs && !job.Started.IsZero() {
				age = max(age, min(seenAt.Sub(job.Started), seenAt.Sub(job.Renewed)))
			}
		}
	}
	return age
}

func jobsOf(w *scalers.Worker) (all, selected int) {
	for _, job := range w.Jobs {
		all += job.Count
		if job.Selected {
			selected += job.Count
		}
	}
	return all, selected
}

func (w *work) countListening(snapshot *scalers.Snapshot) workerCount {
	count := workerCount{incomplete: snapshot.Untraced != ""}
	for _, pod := range w.pods {
		if pod.listening {
			count.least++
			count.most++
		}
	}
	seen := map[string]bool{}
	for i, o := range w.owners {
		worker := &snapshot.Workers[i]
		if o != unmatched || !takesJobs(worker) {
			continue
		}
		host := cmp.Or(worker.Host, worker.Address, worker.ID)
		if !seen[host] {
			count.least++
		}
		if !seen[host] || isConnection(worker) {
			count.most++
		}
		seen[host] = true
	}
	return count
}

// connectedHosts counts the hosts with a connection that takes our jobs, or may turn out to.
func (w *work) connectedHosts(snapshot *scalers.Snapshot) int {
	var hosts map[string]bool
	for i, o := range w.owners {
		worker := &snapshot.Workers[i]
		if o == unmatched && isConnection(worker) && (takesJobs(worker) || worker.Unsure) {
			hosts = put(hosts, cmp.Or(worker.Address, worker.ID), true)
		}
	}
	return len(hosts)
}

// isConnection tells a worker that the broker knows by its address from a process that reports its own hostname.
func isConnection(w *scalers.Worker) bool { return w.Host == "" }

// takesJobs counts a connection that holds a job without subscribing, since it
// polls. A process that holds one without listening has been told to stop.
func takesJobs(w *scalers.Worker) bool {
	return w.Listening || (isConnection(w) && slices.ContainsFunc(w.Jobs, func(j scalers.Job) bool { return j.Selected }))
}

// put sets a key in a map that is made only when needed: most workloads are asleep.
func put[V any](m map[string]V, key string, value V) map[string]V {
	if m == nil {
		m = map[string]V{}
	}
	m[key] = value
	return m
}
