package policy

import (
	"cmp"
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

// A risk is what scaling in could interrupt, as far as one trigger can tell.
type risk struct {
	pods []podRisk // one for each of the target's pods

	// busy means that a job or a silent worker protects its pod, and mayBeBusy that one does or may.
	busy, mayBeBusy bool
	// unreported is why work may be running that is in no count. It keeps the trigger active.
	unreported Doubt
	// recovering means that the broker may not have heard from its workers yet.
	recovering bool
	// untraced says why protected work cannot be tied to a pod.
	untraced string
	silence  silence
	// covered means that the pods finish their jobs when told to stop, and overran that a job has outlasted longestJob.
	covered, overran bool

	riskMemory
}

type riskMemory struct {
	// awake means that the workload has pods, or had when that could last be told.
	awake bool
	// everyPod is a doubt that no worker's report can lift from a pod.
	everyPod Doubt
	// firstSeen holds when each worker that may be ours first reported, by ID.
	firstSeen map[string]time.Time
	// lastPods are those of the last decision that knew the target's pods.
	lastPods []podRisk
}

// A PodStatus is a pod with its load across all of the workload's triggers.
type PodStatus struct {
	Pod  *Pod
	Load Load
	// Workers are those that report from it, to any trigger.
	Workers []*scalers.Worker
	// KeptBy says why some trigger's value leaves room for this pod, and is empty if none does.
	KeptBy KeptBy
}

// Kept reports whether some trigger's value leaves room for the pod.
func (p *PodStatus) Kept() bool { return p.KeptBy != "" }

// AtRisk reports whether the pod may be told to stop, although its state calls for keeping it.
func (p *PodStatus) AtRisk() bool {
	return !p.Kept() && !p.Pod.Terminating && !p.Load.State.removable()
}

// classify says of each pod whether it is busy, idle or in doubt.
func classify(r reading, w *work, last *riskMemory, lastAnswer told) risk {
	k := risk{covered: r.graceCoversJobs(), recovering: r.snapshot.Recovering}
	k.awake = isAwake(r, w, last.awake)
	k.weighWorkers(r, w)
	k.weighCounts(r, w, last, lastAnswer)
	k.weighSilence(r, w, last, lastAnswer)
	k.mayBeBusy = k.mayBeBusy || k.busy || k.everyPod.exists()
	return k
}

func isAwake(r reading, w *work, wasAwake bool) bool {
	if r.target.known() {
		return r.target.Replicas > 0
	}
	showsWorkers := w.listening.least > 0 || w.running > 0
	return showsWorkers || (wasAwake && r.snapshot.Recovering)
}

// weighWorkers adds up what the workers report.
func (k *risk) weighWorkers(r reading, w *work) {
	k.pods = make([]podRisk, len(r.target.Pods))
	for i, o := range w.owners {
		worker := &r.snapshot.Workers[i]
		load := r.workerLoad(worker, o)
		if o.isPod() {
			k.pods[o].load.add(load)
		}
		if !o.counts(r.target) {
			continue
		}
		k.overran = k.overran || slices.ContainsFunc(worker.Jobs, r.overran)
		if worker.Unsure {
			k.unreported = cmp.Or(k.unreported, Doubt{ReportPending, worker.UnsureSince})
		}
		if load.State.removable() {
			continue
		}
		k.mayBeBusy = true
		k.busy = k.busy || load.State.protected()
		if o == unmatched {
			k.untraced = "some running work cannot be traced to a pod"
		}
	}
}

// weighCounts allows for work that the queues show, or may hide, and that no worker reports.
// An uncertain reading keeps existing pods, but never scales up from zero.
func (k *risk) weighCounts(r reading, w *work, last *riskMemory, lastAnswer told) {
	snapshot, t := r.snapshot, r.target
	doubt := func(cause Cause) Doubt { return last.everyPod.renew(cause, r.now) }
	var recovering, late, handedOver, unclaimed Doubt
	if snapshot.Recovering && k.awake {
		recovering = doubt(BrokerRecovering)
	}
	// Without Kubernetes, a workload that was active may have pods that the broker does not show.
	mayHavePods := k.awake || (lastAnswer.active && !t.known())
	if snapshot.Unsure && mayHavePods {
		late = Doubt{CountsLate, snapshot.UnsureSince}
	}
	reportedElsewhere := w.reported.elsewhere > 0 && w.inQueues > 0
	if reportedElsewhere && w.awaitsWorker(t) {
		handedOver = doubt(JobHandedOver)
	}
	if w.running > w.reported.ours {
		unclaimed = doubt(JobUnclaimed)
	}
	k.unreported = cmp.Or(recovering, late, handedOver, k.unreported)

	// With protectAfter or a long grace period, a job that has only just been taken protects no pod.
	if !r.mayNeedProtection(late.Since) {
		late = Doubt{}
	}
	k.everyPod = cmp.Or(recovering, late)
	if r.mayNeedProtection(r.now) {
		k.everyPod = cmp.Or(k.everyPod, handedOver, unclaimed)
	}

	if snapshot.Untraced != "" && w.running > 0 {
		k.untraced = snapshot.Untraced
		k.mayBeBusy = k.mayBeBusy || !r.graceCoversJobs()
	}
	if t.lacksPods() && (w.unmatched > 0 || k.everyPod.exists()) {
		k.untraced = cmp.Or(k.untraced, "some replicas have no pod that can be found")
	}
}

// awaitsWorker reports whether some pod may have a worker that the broker does not show yet.
func (w *work) awaitsWorker(t *Target) bool {
	for i := range t.Pods {
		p := &t.Pods[i]
		mayRun := t.mayWork(p) && p.Phase != Stopped
		if mayRun && !w.pods[i].hasWorker {
			return true
		}
	}
	return t.lacksPods()
}

// mergePods gives each pod the highest state that any trigger sees in it.
func mergePods(in *Input, triggers []assessment) []PodStatus {
	t, someUnread := &in.Target, in.someUnread()
	pods := make([]PodStatus, len(t.Pods))
	oneEach := make([]*scalers.Worker, len(pods)) // most pods have one worker
	for i := range pods {
		p := &pods[i]
		p.Pod, p.Workers = &t.Pods[i], oneEach[i:i:i+1]
		for j := range triggers {
			if triggers[j].settings != nil {
				p.Load.merge(triggers[j].risk.pods[i].load)
			}
		}
		if someUnread && !t.leaving(p.Pod) {
			p.Load.merge(Load{State: Unsure, Doubt: Doubt{Cause: TriggerUnread}})
		}
	}
	for j := range triggers {
		if triggers[j].settings != nil {
			addWorkers(pods, triggers[j].own.snapshot.Workers, triggers[j].work.owners)
		}
	}
	return pods
}

// addWorkers lists a worker once, however many triggers see it.
func addWorkers(pods []PodStatus, workers []scalers.Worker, owners []owner) {
	for i, o := range owners {
		isSame := func(w *scalers.Worker) bool { return w.ID == workers[i].ID }
		if o.isPod() && !slices.ContainsFunc(pods[o].Workers, isSame) {
			pods[o].Workers = append(pods[o].Workers, &workers[i])
		}
	}
}

// someUnread reports whether a trigger cannot vouch for the pods that another would let go.
func (in *Input) someUnread() bool {
	if len(in.Triggers) == 1 {
		return false
	}
	for _, t := range in.Triggers {
		if t.State != Read {
			return true
		}
	}
	return false
}
