package policy

import (
	"cmp"
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

// A worker is one of the broker's, as it concerns a trigger.
type worker struct {
	*scalers.Worker
	pod owner
	// ours means that its jobs are the workload's to protect: it is on a pod that is staying, or may be.
	ours bool
	// serves means that it serves one of the trigger's queues, or may.
	serves bool
	silent bool
	// jobs counts all that it holds, and selected those that may be from the trigger's queues.
	jobs, selected int
}

// takesJobs reports whether it is going to take more jobs from the trigger's queues.
func (w *worker) takesJobs() bool { return w.Taking && w.serves && !w.silent }

// host stands for its pod where that is unknown.
func (w *worker) host() string { return cmp.Or(w.Host, w.Address, w.ID) }

// findWorkers picks out the workers that are on the target's pods or concern the trigger's queues, and says whose each is.
func (a *assessment) findWorkers(index podIndex) {
	roster := a.Reading.Roster
	candidates := roster.Find(a.Reading.Queues, index.names)
	if !a.target.seesEveryPod() && a.mayHavePods() {
		candidates = roster.FindWithAnyQueue(a.Reading.Queues, index.names)
	}

	for _, candidate := range candidates {
		w := a.newWorker(candidate, index)
		if w.pod.isPod() || w.serves || w.selected > 0 {
			a.workers = append(a.workers, w)
		}
	}
	a.findForeign()
}

// mayHavePods is false for a workload that is asleep, or was when Kubernetes last said.
func (a *assessment) mayHavePods() bool {
	switch {
	case a.target.known():
		return a.target.Replicas > 0
	case a.lostSight():
		return a.target.Replicas > 0 || a.state.active
	}
	return true
}

func (a *assessment) newWorker(reported *scalers.Worker, index podIndex) *worker {
	w := &worker{Worker: reported, pod: index.find(reported)}
	w.silent = !w.NextBy.IsZero() && a.now.After(w.NextBy)
	w.serves = slices.ContainsFunc(w.Pools, a.servesSomeQueue)

	// A restarted pod, or a new one, can have the name or the address of a worker that is gone.
	hasStoppedReporting := w.silent || w.SignedOff
	if w.pod.isPod() && hasStoppedReporting && w.lastNews().Before(a.target.Pods[w.pod].RunningSince) {
		w.pod = foreign
	}

	for _, job := range w.Jobs {
		w.jobs += job.Count
		if a.selects(w, job) {
			w.selected += job.Count
		}
	}
	return w
}

func (w *worker) lastNews() time.Time { return cmp.Or(w.LastHeard, w.FirstHeard) }

func (a *assessment) hasQueue(name string) bool {
	_, found := slices.BinarySearchFunc(a.Reading.Queues, name, func(q scalers.Queue, name string) int { return cmp.Compare(q.Name, name) })
	return found
}

func (a *assessment) servesSomeQueue(p scalers.Pool) bool {
	return p.Queues == nil || slices.ContainsFunc(p.Queues, a.hasQueue)
}

// selects reports whether the worker's job may be from one of the trigger's queues.
func (a *assessment) selects(w *worker, job scalers.Job) bool {
	switch {
	case job.Queue != "":
		return a.hasQueue(job.Queue)
	case w.ServesAnyQueue() && !w.pod.isPod():
		// Nothing ties this worker to us, so the queues must at least have had a job to give.
		holdsJobs := slices.ContainsFunc(a.Reading.Queues, func(q scalers.Queue) bool { return q.Held > 0 })
		return holdsJobs || !job.StartedAfter.After(a.Reading.LastTake)
	}
	return w.serves || len(w.Pools) == 0
}

// findForeign takes the workers on no pod for another workload's, once every pod has shown a worker of its own.
func (a *assessment) findForeign() {
	t := a.target
	a.podHasWorker = make([]bool, len(t.Pods))
	// A pod's publisher may be traced to it while its consumer, behind a proxy, is not.
	worksOnTheQueues := make([]bool, len(t.Pods))
	for _, w := range a.workers {
		if w.pod.isPod() && !w.silent {
			a.podHasWorker[w.pod] = true
			worksOnTheQueues[w.pod] = worksOnTheQueues[w.pod] || w.serves || w.selected > 0
		}
	}
	everyPodHasAWorker := t.seesEveryPod()
	for i := range t.Pods {
		if t.mayWork(&t.Pods[i]) && !worksOnTheQueues[i] {
			everyPodHasAWorker = false
		}
	}

	notOurs := map[string]bool{}
	for _, w := range a.workers {
		// If a worker that may serve any queue is ours under another name, its pod shows no worker, and stays for that.
		needsAPod := w.ServesAnyQueue() && t.seesEveryPod()
		if w.pod == unmatched && (everyPodHasAWorker || needsAPod || a.state.foreign[w.ID]) {
			w.pod = foreign
		}
		w.ours = w.pod == unmatched || (w.pod.isPod() && !t.leaving(&t.Pods[w.pod]))
		// The broker may show a terminating pod's worker for longer than Kubernetes shows the pod.
		if w.pod == foreign || (w.pod.isPod() && t.Pods[w.pod].Terminating) {
			notOurs[w.ID] = true
		}
	}
	a.state.foreign = notOurs
}
