package policy

import (
	"cmp"
	"slices"
	"time"

	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

// An Assessment is one trigger's view of the work and of who holds it. The
// zero value stands for a trigger that has no reading, and puts every pod in doubt.
type Assessment struct {
	Waiting, Due, Running int

	mode         trigger.Mode
	protectNodes bool

	wake       bool
	recovering bool
	unseen     bool // work may be running that has not been reported
	// protected means that some job or silent worker has a claim to its pod,
	// and protecting that one has or may have.
	protected, protecting bool
	untraced              string // why such a claim cannot be tied to a pod

	unmatched int // workers that may be ours, and belong to no pod that we know
	silence   silence

	// size is the pods that the trigger held or asked for at its last decision.
	size int

	pods    []podWork // in the order of the target's
	workers census
}

// Assess works out which of a snapshot's work counts for the target.
func (h *History) Assess(snap scalers.Snapshot, t Target, now time.Time) Assessment {
	s := &h.settings
	a := Assessment{
		Due: snap.MaybeDue, mode: s.ScaleIn, protectNodes: s.ProtectNodes,
		wake: snap.Wake, recovering: snap.Recovering, size: max(h.fleet.size, h.asked),
	}
	total := 0
	for _, q := range snap.Queues {
		total += q.Running
		if !q.Paused {
			a.Waiting += q.Waiting
			a.Due += q.Due
		}
	}

	owners := h.tracer.trace(snap.Workers, t)
	held := h.weighWorkers(&a, snap.Workers, owners, t, now)
	a.workers = takeCensus(snap, owners, a.pods)
	if !t.known() || t.lacksPods() || slices.ContainsFunc(t.Pods, t.mayWork) {
		// Workers can be later than queues, so neither count may cancel the other.
		a.Running = min(total, max(held.ours, total-held.overdue-held.elsewhere))
	}

	// Doubt keeps awake what is awake, and leaves asleep what is asleep.
	if t.known() {
		h.awake = t.Replicas > 0
	} else {
		h.awake = a.workers.hosts > 0 || a.Running > 0 || (h.awake && snap.Recovering)
	}
	blind := snap.Recovering && h.awake
	unsure := snap.Unsure && (h.awake || (h.active && !t.known()))
	longUnsure := unsure && mayHaveReachedProtectAfter(snap.UnsureSince, s, now)
	// A job that is still reported elsewhere may have passed to a pod that has yet to report.
	unsure = unsure || (total > 0 && held.elsewhere > 0 && (a.awaitsPod(t) || t.lacksPods()))
	a.unseen = a.unseen || blind || unsure

	if snap.Untraced != "" && a.Running > 0 {
		a.untraced, a.protecting = snap.Untraced, true
	}
	doubt := blind || longUnsure || (s.ProtectAfter == 0 && (unsure || a.Running > held.ours))
	if t.lacksPods() && (a.unmatched > 0 || doubt) {
		a.untraced = cmp.Or(a.untraced, "some replicas have no pod that can be found")
	}
	silent := h.silentWorkers(snap, owners, t, now)
	if t.known() {
		h.weighPods(&a, snap, silent, t, doubt, now)
	}
	if !t.known() || t.lacksPods() {
		h.weighSilenceWithoutPods(&a, snap, silent, t, now)
	}
	a.protecting = a.protecting || a.protected || doubt
	return a
}

// A tally splits the running jobs that workers report from the trigger's queues.
type tally struct {
	ours, overdue int
	elsewhere     int // on a pod that is leaving, or in another workload
}

// weighWorkers adds each worker's load to its pod.
func (h *History) weighWorkers(a *Assessment, workers []scalers.Worker, owners []owner, t Target, now time.Time) tally {
	a.pods = make([]podWork, len(t.Pods))
	for i := range t.Pods {
		a.pods[i].uid = t.Pods[i].UID
	}

	var held tally
	for i := range workers {
		w, o := &workers[i], owners[i]
		load, live, overdue := weigh(w, o >= 0, &h.settings, now)
		gone := o == stranger
		if o >= 0 {
			gone = t.leaving(t.Pods[o])
			p := &a.pods[o]
			p.load.add(load)
			p.matched, p.named, p.listening = true, p.named || w.Host != "", p.listening || (w.Listening && !gone)
		}
		if gone {
			held.elsewhere += live + overdue
			continue
		}
		if o == stray {
			a.unmatched++
		}
		held.ours, held.overdue = held.ours+live, held.overdue+overdue
		a.unseen = a.unseen || w.Unsure
		a.protected = a.protected || load.State.protected()
		if !load.State.removable() {
			a.protecting = true
			if o == stray {
				a.untraced = "some running work cannot be traced to a pod"
			}
		}
	}
	return held
}
