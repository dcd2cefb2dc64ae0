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
	// heard means that a worker has reported by this pod's hostname. restarts
	// is the pod's count when one last did, and idle whether it had no job.
	heard, idle bool
	restarts    int
	silentSince time.Time

	standing standing
}

// weighPods adds what the workers' reports leave unsaid, and reports whether a pod is silent.
func (h *History) weighPods(a *Assessment, silentHosts []string, t Target, doubt bool, now time.Time) (anySilent bool) {
	for i, p := range t.Pods {
		work, memory := &a.pods[i], h.recall(p.UID)
		memory.standing.update(p, now)
		silent := memory.silent(p, work, p.Hostname != "" && slices.Contains(silentHosts, p.Hostname), t, now)

		switch until := h.settings.ProtectUntil; {
		case !t.mayWork(p) || (p.Phase == Stopped && !work.matched):
		case !silent:
			if doubt || (p.Phase >= NotReady && !work.matched) {
				work.load.merge(Load{State: Unsure})
			}
		case until > 0 && now.Sub(memory.silentSince) > until:
			work.load.merge(Load{State: Overdue})
		default:
			work.load.merge(Load{State: Silent, undated: until > 0 && !memory.heard})
			anySilent = true
		}
	}
	if len(h.pods) > len(t.Pods) {
		maps.DeleteFunc(h.pods, func(uid string, _ *podMemory) bool {
			return !slices.ContainsFunc(a.pods, func(p podWork) bool { return p.uid == uid })
		})
	}
	return anySilent
}

// silent reports whether a running pod has a worker that stopped reporting.
// listed means that the broker says so of its host.
func (m *podMemory) silent(p Pod, work *podWork, listed bool, t Target, now time.Time) bool {
	if work.named {
		m.heard, m.idle, m.restarts = true, work.load.State == Idle, p.Restarts
	}
	vanished := !work.matched && m.heard && m.restarts == p.Restarts
	// The broker may mean a container that has since been restarted, or an
	// earlier pod of the same name. That takes a live worker, or our own memory, to tell.
	mistaken := (m.heard && m.restarts != p.Restarts) || (work.matched && (p.Restarts > 0 || t.NoReplicaSet != ""))
	if p.Phase < NotReady || (!vanished && (!listed || mistaken)) {
		m.silentSince = time.Time{}
		return false
	}
	if m.silentSince.IsZero() {
		m.silentSince = now
	}
	// An idle worker can sign off before we learn that its pod was deleted,
	// and must not wake the workload that has just been scaled to zero.
	return listed || !m.idle || now.Sub(m.silentSince) >= changeSettles
}

func (h *History) recall(uid string) *podMemory {
	memory := h.pods[uid]
	if memory == nil {
		memory = &podMemory{}
		h.pods[uid] = memory
	}
	return memory
}
