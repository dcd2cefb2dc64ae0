package policy

import (
	"maps"
	"slices"
	"time"
)

// podWork is what one trigger makes of one pod.
type podWork struct {
	uid  string
	load Load
	// matched means that a worker was traced to it, named that one reported by
	// hostname, and listening that one takes new jobs.
	matched, named, listening bool
}

// loadOf returns the load of the pod that is at position i now. Another
// trigger's assessment may be of an older list of pods.
func (a *Assessment) loadOf(i int, uid string) (Load, bool) {
	if i >= len(a.pods) || a.pods[i].uid != uid {
		if i = slices.IndexFunc(a.pods, func(p podWork) bool { return p.uid == uid }); i < 0 {
			return Load{}, false
		}
	}
	return a.pods[i].load, true
}

// awaitsPod reports whether some pod may have a worker that the broker does not show.
func (a *Assessment) awaitsPod(t Target) bool {
	for i, p := range t.Pods {
		if t.mayWork(p) && p.Phase != Stopped && !a.pods[i].matched {
			return true
		}
	}
	return false
}

type podMemory struct {
	// heard means that a worker has reported by this pod's hostname, and
	// restarts is the pod's count when one last did.
	heard       bool
	restarts    int
	silentSince time.Time

	standing standing
}

// weighPods adds what the workers' reports leave unsaid.
func (h *History) weighPods(a *Assessment, silentHosts []string, t Target, doubt bool, now time.Time) {
	for i, p := range t.Pods {
		work, memory := &a.pods[i], h.recall(p.UID)
		memory.standing.update(p, now)
		if work.named {
			memory.heard, memory.restarts = true, p.Restarts
		}

		running := p.Phase >= NotReady
		// A host on the broker's list may be a container that has since been
		// restarted, or an earlier pod of the same name.
		earlier := p.Restarts > 0 || (t.NoReplicaSet != "" && work.matched)
		listed := !earlier && p.Hostname != "" && slices.Contains(silentHosts, p.Hostname)
		vanished := !work.matched && memory.heard && memory.restarts == p.Restarts
		if !running || (!listed && !vanished) {
			memory.silentSince = time.Time{}
		} else if memory.silentSince.IsZero() {
			memory.silentSince = now
		}

		switch until := h.settings.ProtectUntil; {
		case !t.mayWork(p) || (p.Phase == Stopped && !work.matched):
		case memory.silentSince.IsZero():
			if doubt || (running && !work.matched) {
				work.load.merge(Load{State: Unsure})
			}
		case until > 0 && now.Sub(memory.silentSince) > until:
			work.load.merge(Load{State: Overdue})
		default:
			work.load.merge(Load{State: Silent, undated: until > 0 && !memory.heard})
			a.protected, a.unseen = true, true
		}
	}
	if len(h.pods) > len(t.Pods) {
		maps.DeleteFunc(h.pods, func(uid string, _ *podMemory) bool {
			return !slices.ContainsFunc(a.pods, func(p podWork) bool { return p.uid == uid })
		})
	}
}

func (h *History) recall(uid string) *podMemory {
	memory := h.pods[uid]
	if memory == nil {
		memory = &podMemory{}
		h.pods[uid] = memory
	}
	return memory
}
