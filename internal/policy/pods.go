package policy

import (
	"maps"
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers"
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
	hostname string
	ips      []string
	// heard means that a worker has reported by this pod's hostname. restarts
	// is the pod's count when one last did, and idle whether it had no job.
	heard, idle bool
	restarts    int
	// unreportedSince is since when a worker that it should have has not reported.
	unreportedSince time.Time
	// silent means that this has protected it.
	silent bool

	standing standing
}

// weighPods adds what the workers' reports leave unsaid.
func (h *History) weighPods(a *Assessment, snap scalers.Snapshot, silent []scalers.SilentWorker, t Target, doubt bool, now time.Time) {
	untraceable := a.podsAreUntraceable(snap, t)
	for i, p := range t.Pods {
		work, memory := &a.pods[i], h.recall(p.UID)
		memory.standing.update(p, now)
		gap := memory.findGap(p, work, snap, silent, t, untraceable, now)
		memory.silent = false
		if !t.mayWork(p) || (p.Phase == Stopped && !work.matched) {
			continue
		}

		lasted, until := now.Sub(memory.unreportedSince), h.settings.ProtectUntil
		switch {
		case gap != noGap && until > 0 && lasted > until:
			work.load.merge(Load{State: Overdue})
		case gap == stoppedReporting:
			work.load.merge(Load{State: Silent, undated: until > 0 && !memory.heard})
			a.noteSilence(SilentWorker, p.Name)
			memory.silent = true
		case gap == noWorker && lasted >= workerBoots:
			work.load.merge(Load{State: Silent, undated: true})
			a.noteSilence(NoWorker, p.Name)
			memory.silent = true
		// A worker can sign off before we learn that its pod was deleted, and
		// must not wake the workload that has just been scaled to zero.
		case gap == noWorker && (!h.idle || lasted >= changeSettles):
			work.load.merge(Load{State: Unsure, undated: p.Marks.Pin})
			a.unseen, a.protecting = true, true
			memory.silent = true
		case doubt || (p.Phase >= NotReady && !work.matched):
			work.load.merge(Load{State: Unsure})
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
