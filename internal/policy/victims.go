package policy

import (
	"cmp"
	"slices"
	"time"
)

// markSettles is how long a mark must have been stored before it is relied on:
// the ReplicaSet controller reads pods from a cache of its own.
const markSettles = 2 * time.Second

// A Verdict is a pod with its load across all of the workload's triggers.
type Verdict struct {
	Pod  Pod
	Load Load
	// Kept means that the value leaves room for this pod.
	Kept bool
	// Want is the marks that it should carry.
	Want Marks
}

// merge gives each pod the highest state that any trigger sees in it.
func merge(t Target, all []Assessment) []Verdict {
	verdicts := make([]Verdict, len(t.Pods))
	for i, p := range t.Pods {
		verdicts[i].Pod = p
		for _, a := range all {
			load, assessed := a.loads[p.UID]
			if !assessed && !t.leaving(p) {
				load.State = Unsure
			}
			verdicts[i].Load.merge(load)
		}
	}
	return verdicts
}

// obstacle says why marks would not decide which pods go, if they would not.
func obstacle(t Target, all []Assessment, verdicts []Verdict) string {
	if why := cmp.Or(t.Unknown, t.NoReplicaSet, t.PatchError); why != "" {
		return why
	}
	if t.Rollout {
		return "a rollout is under way"
	}
	for _, a := range all {
		if a.untraced != "" {
			return a.untraced
		}
	}
	for _, v := range verdicts {
		if !t.leaving(v.Pod) && v.Load.State.protected() && v.Pod.Phase != Ready {
			return "busy pod " + v.Pod.Name + " is not Ready, so Kubernetes would remove it first"
		}
	}
	return ""
}

// keepBusy sets Kept on every pod but those that the ReplicaSet is certain to
// remove before any that must stay, and returns how many are kept. It goes by
// the costs that are stored, not those that are wanted, so a value can never
// run ahead of its marks.
func (h *History) keepBusy(t Target, verdicts []Verdict, now time.Time) int {
	// A cost that has just changed may still be seen either way.
	place := func(p Pod, pick func(a, b int) int) [2]int {
		cost := p.Cost
		if m := h.pods[p.UID]; now.Sub(m.costAt) < markSettles {
			cost = pick(cost, m.oldCost)
		}
		return [2]int{int(p.Phase.rank()), cost}
	}
	before := func(a, b [2]int) bool { return slices.Compare(a[:], b[:]) < 0 }

	firstNeeded := [2]int{int(Ready) + 1}
	for _, v := range verdicts {
		if t.leaving(v.Pod) || v.Load.State.removable() {
			continue
		}
		if at := place(v.Pod, func(a, b int) int { return min(a, b) }); before(at, firstNeeded) {
			firstNeeded = at
		}
	}
	kept := 0
	for i := range verdicts {
		v := &verdicts[i]
		v.Kept = !t.leaving(v.Pod) && !before(place(v.Pod, func(a, b int) int { return max(a, b) }), firstNeeded)
		if v.Kept {
			kept++
		}
	}
	return kept
}
