package policy

import (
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

	loads   map[string]Load // by pod UID
	workers census
}

// Assess works out which of a snapshot's work counts for the target.
func (h *History) Assess(snap scalers.Snapshot, t Target, now time.Time) Assessment {
	s := h.settings
	a := Assessment{
		Due: snap.MaybeDue, mode: s.ScaleIn, protectNodes: s.ProtectNodes,
		wake: snap.Wake, recovering: snap.Recovering,
	}
	total := 0
	for _, q := range snap.Queues {
		total += q.Running
		if !q.Paused {
			a.Waiting += q.Waiting
			a.Due += q.Due
		}
	}

	owners := h.trace(snap.Workers, t)
	counted, ignored := h.weighWorkers(&a, snap.Workers, owners, t, now)
	// Workers can be later than queues, so neither count may cancel the other.
	a.Running = min(total, max(counted, total-ignored))
	if t.known() && !slices.ContainsFunc(t.Pods, func(p Pod) bool { return !t.leaving(p) && p.Phase != Unscheduled }) {
		a.Running = 0
	}
	a.workers = takeCensus(snap, owners, t)

	// Doubt keeps awake what is awake, and leaves asleep what is asleep.
	if t.known() {
		h.awake = t.Replicas > 0
	} else {
		h.awake = a.workers.hosts > 0 || a.Running > 0 || (h.awake && snap.Recovering)
	}
	blind := snap.Recovering && h.awake
	unsure := snap.Unsure && (h.awake || (h.active && !t.known()))
	a.unseen = a.unseen || blind || unsure

	if snap.Untraced != "" && a.Running > 0 {
		a.untraced, a.protecting = snap.Untraced, true
	}
	doubt := blind || (s.ProtectAfter == 0 && (unsure || a.Running > counted))
	h.weighPods(&a, snap, owners, t, doubt, now)
	a.protecting = a.protecting || a.protected || doubt
	return a
}

// weighWorkers adds each worker's load to its pod. It returns how many of the
// queues' running jobs are known to count, and how many are known not to.
func (h *History) weighWorkers(a *Assessment, workers []scalers.Worker, owners []owner, t Target, now time.Time) (counted, ignored int) {
	if len(t.Pods) > 0 {
		a.loads = make(map[string]Load, len(t.Pods))
	}
	for i, w := range workers {
		o := owners[i]
		load, live, overdue := weigh(w, o >= 0, h.settings, now)
		if o >= 0 {
			sum := a.loads[t.Pods[o].UID]
			sum.add(load)
			a.loads[t.Pods[o].UID] = sum
		}
		if o == stranger || (o >= 0 && t.leaving(t.Pods[o])) {
			ignored += live + overdue
			continue
		}
		counted, ignored = counted+live, ignored+overdue
		a.unseen = a.unseen || w.Unsure
		a.protected = a.protected || load.State.protected()
		if !load.State.removable() {
			a.protecting = true
			if o == stray {
				a.untraced = "some running work cannot be traced to a pod"
			}
		}
	}
	return counted, ignored
}

// weighPods adds what the workers' reports leave unsaid.
func (h *History) weighPods(a *Assessment, snap scalers.Snapshot, owners []owner, t Target, doubt bool, now time.Time) {
	if !t.known() {
		return
	}
	heard := map[owner]bool{}
	for i, o := range owners {
		heard[o] = heard[o] || snap.Workers[i].Host != ""
	}

	var pods map[string]podMemory
	if len(t.Pods) > 0 {
		pods = make(map[string]podMemory, len(t.Pods))
	}
	for i, p := range t.Pods {
		memory := h.pods[p.UID]
		// A silent worker that we never heard gets its protection from now.
		listed := p.Restarts == 0 && slices.Contains(snap.Silent, p.Hostname)
		if heard[owner(i)] || (listed && memory.heardAt.IsZero()) {
			memory.heardAt, memory.restarts = now, p.Restarts
		}
		if p.Cost != memory.cost {
			memory.oldCost, memory.cost, memory.costAt = memory.cost, p.Cost, now
		}
		pods[p.UID] = memory

		load, matched := a.loads[p.UID]
		running := p.Phase >= NotReady
		vanished := !matched && !memory.heardAt.IsZero() && memory.restarts == p.Restarts
		switch until := h.settings.ProtectUntil; {
		case t.leaving(p) || (!running && !matched):
		case vanished && until > 0 && now.Sub(memory.heardAt) > until:
			load.State = Overdue
		case vanished || listed:
			load.State, a.protected = max(load.State, Silent), true
		case doubt || !matched:
			load.State = max(load.State, Unsure)
		}
		a.loads[p.UID] = load
	}
	h.pods = pods
}
