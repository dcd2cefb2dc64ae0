package policy

import "cmp"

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
		for j := range all {
			load, assessed := all[j].loadOf(i, p.UID)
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
func (h *History) keepBusy(t Target, verdicts []Verdict) int {
	firstNeeded := place{phase: Ready + 1}
	for i := range verdicts {
		if v := &verdicts[i]; !t.leaving(v.Pod) && !v.Load.State.removable() {
			firstNeeded = earlier(firstNeeded, h.recall(v.Pod.UID).standing.earliest)
		}
	}
	kept := 0
	for i := range verdicts {
		v := &verdicts[i]
		v.Kept = !t.leaving(v.Pod) && !h.recall(v.Pod.UID).standing.latest.before(firstNeeded)
		if v.Kept {
			kept++
		}
	}
	return kept
}
