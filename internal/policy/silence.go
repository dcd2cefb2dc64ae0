package policy

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

const (
	// workerBoots is how long a running pod may take to show a worker before that is remarked on.
	workerBoots = 2 * time.Minute
	// longestSilence is how long a silent worker counts, unless protectUntil
	// says otherwise, where nothing can show whether its process still exists.
	longestSilence = time.Hour
)

// A silence is a worker that should be reporting and is not.
type silence struct {
	reason Reason
	where  string // a pod or a host
}

func (a *Assessment) noteSilence(reason Reason, where string) {
	a.silence = cmp.Or(a.silence, silence{reason, where})
	a.protected, a.unseen = true, true
}

// A gap is what a running pod's reports lack.
type gap int

const (
	noGap gap = iota
	// noWorker means that the broker shows no worker of the pod. It may be
	// starting, have gone silent before we looked, or use another broker.
	noWorker
	stoppedReporting
)

// podsAreUntraceable reports whether the pods without a worker may only be out
// of the broker's sight, or behind a proxy.
func (a *Assessment) podsAreUntraceable(snap scalers.Snapshot, t Target) bool {
	lacking := 0
	for i, p := range t.Pods {
		if a.pods[i].named {
			return false
		}
		if t.mayWork(p) && p.Phase >= NotReady && !a.pods[i].matched {
			lacking++
		}
	}
	return snap.Untraced != "" || a.unmatched >= lacking
}

func (m *podMemory) findGap(p Pod, work *podWork, snap scalers.Snapshot, silent []scalers.SilentWorker, t Target, untraceable bool, now time.Time) gap {
	m.hostname, m.ips = p.Hostname, p.IPs
	if work.named {
		m.heard, m.idle, m.restarts = true, work.load.State == Idle, p.Restarts
	}
	present := work.matched || m.isClient(snap)
	restarted := m.heard && m.restarts != p.Restarts
	// The broker may mean a container that has since been restarted, or an
	// earlier pod of the same name. That takes a live worker, or our own memory, to tell.
	mistaken := restarted || (present && (p.Restarts > 0 || t.NoReplicaSet != ""))
	listed := p.Hostname != "" && slices.Contains(snap.Silent, p.Hostname) && !mistaken
	oneOfSeveral := present && slices.ContainsFunc(silent, func(w scalers.SilentWorker) bool { return w.Host == p.Hostname })
	absent := !present && (m.heard || !untraceable)

	if p.Phase < NotReady || (!listed && !oneOfSeveral && !absent) {
		m.unreportedSince = time.Time{}
		return noGap
	}
	m.unreportedSince = cmp.Or(m.unreportedSince, now)
	mayHaveSignedOff := m.idle && now.Sub(m.unreportedSince) < changeSettles
	if listed || oneOfSeveral || (m.heard && !restarted && !mayHaveSignedOff) {
		return stoppedReporting
	}
	return noWorker
}

// isClient reports whether the broker shows the pod, on whichever queues.
func (m *podMemory) isClient(snap scalers.Snapshot) bool {
	return snap.Clients[m.hostname] || slices.ContainsFunc(m.ips, func(ip string) bool { return snap.Clients[ip] })
}

// A sighting is when a worker was first and last reported.
type sighting struct{ first, last time.Time }

// silentWorkers returns the workers that may be ours, and stuck in a job.
func (h *History) silentWorkers(snap scalers.Snapshot, owners []owner, t Target, now time.Time) []scalers.SilentWorker {
	for i := range snap.Workers {
		if w := &snap.Workers[i]; w.Host != "" && owners[i] != stranger {
			h.firstSeen[w.ID] = sighting{cmp.Or(h.firstSeen[w.ID].first, now), now}
		}
	}
	var silent []scalers.SilentWorker
	for _, w := range snap.SilentWorkers {
		seen, ours := h.firstSeen[w.ID]
		replaced := slices.ContainsFunc(snap.Workers, func(other scalers.Worker) bool {
			first := h.firstSeen[other.ID].first
			return other.Host == w.Host && first.After(w.Since) && first.After(seen.first)
		})
		podIsGone := t.known() && !t.lacksPods() && !slices.ContainsFunc(t.Pods, func(p Pod) bool { return p.Hostname == w.Host })
		expired := now.Sub(w.Since) > cmp.Or(h.settings.ProtectUntil, longestSilence)
		if !ours || replaced || podIsGone || expired {
			continue
		}
		h.firstSeen[w.ID] = sighting{seen.first, now}
		if w.MayHoldJob {
			silent = append(silent, w)
		}
	}
	maps.DeleteFunc(h.firstSeen, func(_ string, s sighting) bool { return s.last.Before(now) })
	return silent
}

// weighSilenceWithoutPods covers the workers whose pods cannot be seen. It
// keeps a trigger active, and never makes one so: the pod may be long gone.
func (h *History) weighSilenceWithoutPods(a *Assessment, snap scalers.Snapshot, silent []scalers.SilentWorker, t Target, now time.Time) {
	if !h.active {
		return
	}
	reports := func(host string) bool {
		return slices.ContainsFunc(snap.Workers, func(w scalers.Worker) bool { return w.Host == host })
	}
	var hosts []string
	for _, w := range silent {
		hosts = append(hosts, w.Host)
	}
	if !t.known() {
		for _, m := range h.pods {
			overdue := h.settings.ProtectUntil > 0 && now.Sub(m.unreportedSince) > h.settings.ProtectUntil
			m.silent = m.silent && !overdue && !reports(m.hostname) && !m.isClient(snap)
			if m.silent {
				hosts = append(hosts, m.hostname)
			}
		}
	}
	slices.Sort(hosts)
	for _, host := range slices.Compact(hosts) {
		a.noteSilence(SilentWorker, host)
		a.untraced = cmp.Or(a.untraced, "a silent worker cannot be traced to a pod")
		if !reports(host) {
			a.workers.hosts++
			a.workers.most++
		}
	}
}
