package policy

import (
	"cmp"
	"slices"
	"time"

	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

// An Answer is what KEDA is told for one trigger, and why.
type Answer struct {
	Active bool
	// Value is the metric, and Replicas what the HPA will make of it.
	Value    float64
	Replicas int
	Reason   Reason

	// Snapshot is the trigger's, less any workers that a brokerwide one has of other workloads.
	Snapshot *scalers.Snapshot

	Waiting, Due, Running int
	// Unreported is why work may be running that those counts lack.
	Unreported Doubt
	// Needed is the pods that the jobs call for.
	Needed int
	// Keep is the number of pods that the value leaves room for whatever the demand.
	Keep int
	// Mode is the scale-in mode in force, and Fallback why it is not idle-first
	// where that was asked for.
	Mode     trigger.Mode
	Fallback string

	// ReleasesPods means that pods would go which a job taken since the snapshot should keep.
	ReleasesPods bool
	// KeepsEveryWorker means that no pod can be seen, and that those of all workers stay.
	KeepsEveryWorker bool
	// HoldingSince is since when every pod has been kept although demand called for fewer.
	HoldingSince time.Time

	// OldestWait is how long the longest-waiting job has waited.
	OldestWait time.Duration
	// Late means that a job has waited for longer than its queue's maxWait.
	Late bool
	// OldestJob is how long the longest-running job is known to have run, on a pod that is leaving too.
	OldestJob time.Duration
	// Warnings say which promise is not being kept, and why.
	Warnings []Warning

	protectsPods bool

	// For Summary.
	settings                    *trigger.Settings
	staying                     stayingPods
	where                       string
	limited                     string
	fullPods, hoarded, orphaned int
	held, elsewhere             int
	wait                        waitPlan
	podStart                    time.Duration
}

// A Reason names what decided the value. The names appear in Kubernetes events.
type Reason string

// The reasons for a decision.
const (
	NoWork          Reason = "NoWork"
	BelowActivation Reason = "BelowActivation"
	QueueMissing    Reason = "QueueMissing"
	Demand          Reason = "Demand"
	Scheduled       Reason = "Scheduled"
	Orphaned        Reason = "Orphaned"
	Held            Reason = "Held"
	Prefetched      Reason = "Prefetched"
	Limited         Reason = "Limited"
	PodsFull        Reason = "PodsFull"
	MaxWait         Reason = "MaxWait"
	Smoothed        Reason = "Smoothed"
	Measuring       Reason = "Measuring"
	Paced           Reason = "Paced"
	Holding         Reason = "Holding"
	BusyPods        Reason = "BusyPods"
	AwaitingReports Reason = "AwaitingReports"
	SilentWorker    Reason = "SilentWorker"
	NoWorker        Reason = "NoWorker"
	LastPod         Reason = "LastPod"
)

// answer raises the demand to the pods that have to stay.
func answer(r reading, from *assessment, s *selection, last told) Answer {
	w, k := &from.work, &from.risk
	a := Answer{
		Value: from.demand.value, Reason: from.demand.reason,
		Snapshot: r.snapshot, held: w.held, elsewhere: w.reported.elsewhere,
		Waiting: w.waiting, Due: w.due, Running: w.running, Unreported: k.unreported,
		Needed:   from.demand.pods,
		settings: r.settings, staying: s.staying, where: k.silence.where,
		OldestWait: from.backlog.oldestWait, Late: from.backlog.isLate(r), OldestJob: w.oldestJob(r), Warnings: warnings(r, from),
		limited: from.backlog.limited, fullPods: from.demand.fullPods, hoarded: w.hoarded, orphaned: w.orphaned,
		wait: from.demand.wait, podStart: from.demand.podStart,
	}
	a.Mode, a.Fallback = s.modeInForce(r, k)

	keepsPods := a.Mode != trigger.LeastBusy
	// A pod can be busy with a job from a queue that the trigger does not list.
	working := w.running > 0 || k.unreported.exists() || (k.busy && keepsPods)
	needsWorker := r.snapshot.Wake || w.orphaned > 0 || w.held > 0
	a.Active = working || needsWorker || float64(w.waiting+w.due) > r.settings.ActivationJobs

	if working && keepsPods {
		a.protectsPods = k.mayBeBusy
		a.Keep = max(1, a.podsToKeep(from.size.pods))
	}
	if floor := valueFor(a.Keep, r.settings); floor > a.Value {
		a.Value, a.Reason = floor, a.reasonToKeep(k)
	}
	if a.Value == 0 || !a.Active {
		a.Reason = a.reasonWithoutValue(k, r.snapshot)
	}
	if a.Active {
		a.Replicas = max(1, podsFor(a.Value, r.settings))
	}

	a.ReleasesPods, a.KeepsEveryWorker = a.releasesPods(r), a.keepsEveryWorker(r)
	if a.holdsEveryPod(s) {
		a.HoldingSince = cmp.Or(last.holdingSince, r.now)
	}
	return a
}

func (a *Answer) podsToKeep(size int) int {
	switch {
	case !a.protectsPods:
		return 0
	case a.Mode == trigger.IdleFirst:
		return min(size, a.staying.total())
	}
	return size
}

// reasonToKeep says why the pods to keep outweigh the demand.
func (a *Answer) reasonToKeep(k *risk) Reason {
	switch {
	case a.Running == 0 && (k.silence.cause != "" || !k.busy):
		return k.reasonForDoubt()
	case !k.mayBeBusy:
		return LastPod
	case a.Mode == trigger.IdleFirst:
		return BusyPods
	}
	return Holding
}

// reasonWithoutValue covers the answers in which the value plays no part.
func (a *Answer) reasonWithoutValue(k *risk, snapshot *scalers.Snapshot) Reason {
	switch {
	case snapshot.Wake:
		return QueueMissing
	case a.orphaned > 0:
		return Orphaned
	case a.Active && a.limited != "":
		return Limited
	case a.Active && !k.unreported.exists() && a.Due > 0:
		return Scheduled
	case a.held > 0 && !k.unreported.exists():
		return Held
	case a.Active:
		return k.reasonForDoubt()
	case a.Waiting+a.Due > 0:
		return BelowActivation
	}
	return NoWork
}

func (k *risk) reasonForDoubt() Reason {
	switch k.silence.cause {
	case StoppedReporting:
		return SilentWorker
	case NoWorkerOnBroker:
		return NoWorker
	default:
		return AwaitingReports
	}
}

func (a *Answer) releasesPods(r reading) bool {
	if r.target.Unknown != "" {
		return !a.Active && slices.ContainsFunc(r.snapshot.Workers, func(w scalers.Worker) bool { return w.Listening })
	}
	caresWhichPodsGo := !a.Active || a.Mode != trigger.LeastBusy
	return caresWhichPodsGo && a.Replicas < r.target.Replicas
}

func (a *Answer) keepsEveryWorker(r reading) bool {
	if len(r.target.Pods) > 0 || a.Keep == 0 {
		return false
	}
	// Under protectAfter, the one pod that is kept may be any of several.
	keepsLastPodOnly := a.Keep == 1 && r.settings.ProtectAfter > 0 && a.Reason != Holding
	return !keepsLastPodOnly || len(r.snapshot.Workers) <= 1
}

func (a *Answer) holdsEveryPod(s *selection) bool {
	exceedsDemand := slices.Contains([]Reason{Holding, BusyPods, AwaitingReports, SilentWorker, NoWorker}, a.Reason)
	noneLeaves := a.Mode == trigger.Hold || !s.anyLeaves
	return exceedsDemand && noneLeaves && a.Keep > 1
}
