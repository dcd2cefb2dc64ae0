package policy

import (
	"cmp"
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

// This file is the part of classify that deals with workers that should report
// and do not. A job that blocks its worker's heartbeat looks just like that.

const (
	// workerBoots is how long a running pod may take to show a worker before that is remarked on.
	workerBoots = 2 * time.Minute
	// longestSilence is how long a silent worker counts, unless protectUntil
	// says otherwise, where nothing can show whether its process still exists.
	longestSilence = time.Hour
)

// A silence is the missing reports that keep a trigger active.
type silence struct {
	// cause and where, a pod or a host, describe the first.
	cause Cause
	where string
	// unlistedHosts counts the silent hosts that no pod and no other worker stands for.
	unlistedHosts int
}

// podRisk is what one trigger makes of one pod, and remembers of it.
type podRisk struct {
	uid, hostname string
	ips           []string
	load          Load

	// heard means that a worker has reported by this pod's hostname. At its last
	// report the pod had restarted so often, and wasIdle says that it had no job.
	heard, wasIdle bool
	restarts       int
	// missing is the lack of a report that the pod should have made.
	missing Doubt
	// keepsActive means that missing counts as running work.
	keepsActive bool
}

func (p podRisk) podUID() string { return p.uid }

// isClientOf reports whether the broker shows the pod, on whichever queues.
func (p *podRisk) isClientOf(snapshot *scalers.Snapshot) bool {
	isClient := func(address string) bool { return snapshot.Clients[address] }
	return isClient(p.hostname) || slices.ContainsFunc(p.ips, isClient)
}

func (k *risk) weighSilence(r reading, w *work, last *riskMemory, lastAnswer told) {
	t := r.target
	silent := k.findSilentWorkers(r, w, last.firstSeen)

	k.lastPods = last.lastPods
	if t.known() {
		untraceable := w.podsAreUntraceable(r)
		for i := range t.Pods {
			pod, before := &k.pods[i], byUID(last.lastPods, i, t.Pods[i].UID)
			pod.follow(before, &t.Pods[i], w.pods[i])
			cause := pod.missingReport(r, &t.Pods[i], w.pods[i], silent, untraceable, before.missing)
			if cause != "" {
				pod.missing = Doubt{cause, cmp.Or(before.missing.Since, r.now)}
			}
			k.weighPod(r, pod, &t.Pods[i], w.pods[i], lastAnswer)
		}
		k.lastPods = k.pods
	}
	// Without a pod to look at, silence keeps a trigger active but never makes it so: the pod may be long gone.
	podsUnseen := !t.known() || t.lacksPods()
	if podsUnseen && lastAnswer.active {
		k.weighSilentHosts(r, silent)
	}
}

func (k *risk) noteSilence(doubt Doubt, where string) {
	k.busy, k.unreported = true, cmp.Or(k.unreported, doubt)
	if k.silence.cause == "" {
		k.silence.cause, k.silence.where = doubt.Cause, where
	}
}

// findSilentWorkers returns those that may be ours, and stuck in a job.
func (k *risk) findSilentWorkers(r reading, w *work, known map[string]time.Time) (silent []scalers.SilentWorker) {
	if len(r.snapshot.SilentWorkers) == 0 && w.hasSameWorkers(r.snapshot, known) {
		k.firstSeen = known
		return nil
	}
	var firstSeen map[string]time.Time
	for i, o := range w.owners {
		if worker := &r.snapshot.Workers[i]; worker.Host != "" && o != foreign {
			firstSeen = put(firstSeen, worker.ID, cmp.Or(known[worker.ID], r.now))
		}
	}
	for _, s := range r.snapshot.SilentWorkers {
		seenAt, ours := known[s.ID]
		isSuccessor := func(other scalers.Worker) bool {
			startedAt := firstSeen[other.ID]
			return other.Host == s.Host && startedAt.After(s.Since) && startedAt.After(seenAt)
		}
		switch {
		case !ours, r.target.rulesOutHost(s.Host), slices.ContainsFunc(r.snapshot.Workers, isSuccessor):
			continue
		case r.now.Sub(s.Since) > cmp.Or(r.settings.ProtectUntil, longestSilence):
			continue
		case s.MayHoldJob:
			silent = append(silent, s)
		}
		firstSeen = put(firstSeen, s.ID, seenAt)
	}
	k.firstSeen = firstSeen
	return silent
}

// hasSameWorkers spares copying what is known of the workers, as long as none comes or goes.
func (w *work) hasSameWorkers(snapshot *scalers.Snapshot, known map[string]time.Time) bool {
	count := 0
	for i, o := range w.owners {
		if worker := &snapshot.Workers[i]; worker.Host != "" && o != foreign {
			if _, ok := known[worker.ID]; !ok {
				return false
			}
			count++
		}
	}
	return count == len(known)
}

// podsAreUntraceable reports whether the pods without a worker may only be
// behind a proxy, or hidden from our user on the broker.
func (w *work) podsAreUntraceable(r reading) bool {
	withoutWorker := 0
	for i, pod := range w.pods {
		if pod.byHostname {
			return false
		}
		if !pod.hasWorker && r.target.runs(&r.target.Pods[i]) {
			withoutWorker++
		}
	}
	return r.snapshot.Untraced != "" || w.unmatched >= withoutWorker
}

func (p *podRisk) follow(before podRisk, pod *Pod, workers podWork) {
	p.uid, p.hostname, p.ips = pod.UID, pod.Hostname, pod.IPs
	p.heard, p.wasIdle, p.restarts = before.heard, before.wasIdle, before.restarts
	if workers.byHostname {
		p.heard, p.wasIdle, p.restarts = true, p.load.State == Idle, pod.Restarts
	}
}

// missingReport says whether a running pod lacks a report, and why.
func (p *podRisk) missingReport(r reading, pod *Pod, workers podWork, silent []scalers.SilentWorker, untraceable bool, before Doubt) Cause {
	if pod.Phase < NotReady {
		return ""
	}
	restarted := p.heard && p.restarts != pod.Restarts
	listedSilent := !restarted && pod.Hostname != "" && slices.Contains(r.snapshot.Silent, pod.Hostname)

	if workers.hasWorker || p.isClientOf(r.snapshot) {
		// The broker's list may mean a container that has been restarted, or an earlier pod of this name.
		hadPredecessor := pod.Restarts > 0 || r.target.NoReplicaSet != ""
		onThisPod := func(s scalers.SilentWorker) bool { return s.Host == pod.Hostname }
		if (listedSilent && !hadPredecessor) || slices.ContainsFunc(silent, onThisPod) {
			return StoppedReporting
		}
		return ""
	}

	// An idle worker can sign off before we learn that its pod was deleted.
	mayHaveSignedOff := p.wasIdle && r.now.Sub(cmp.Or(before.Since, r.now)) < cacheLag
	switch {
	case listedSilent, p.heard && !restarted && !mayHaveSignedOff:
		return StoppedReporting
	case p.heard, !untraceable:
		// It may be starting, have gone silent before we looked, or use another broker.
		return NoWorkerOnBroker
	}
	return ""
}

// weighPod adds to a pod's load what its workers' reports leave unsaid.
func (k *risk) weighPod(r reading, p *podRisk, pod *Pod, workers podWork, last told) {
	hasStopped := pod.Phase == Stopped && !workers.hasWorker
	if !r.target.mayWork(pod) || hasStopped {
		return
	}
	missingFor := r.now.Sub(p.missing.Since)
	// A workload that has just been scaled to zero must not be woken by its departing pods.
	mayBeDeparting := last.inactive && missingFor < cacheLag

	switch {
	case p.missing.exists() && r.isPastProtectUntil(p.missing.Since):
		p.load.merge(Load{State: Overdue})
	case p.missing.Cause == StoppedReporting:
		p.load.merge(Load{State: Silent, Doubt: p.missing, provisional: r.settings.ProtectUntil > 0 && !p.heard})
		p.keepsActive = true
		k.noteSilence(p.missing, pod.Name)
	case p.missing.exists() && missingFor >= workerBoots:
		p.load.merge(Load{State: Silent, Doubt: p.missing, provisional: true})
		p.keepsActive = true
		k.noteSilence(p.missing, pod.Name)
	case p.missing.exists() && !mayBeDeparting:
		p.keepsActive, k.unreported = true, cmp.Or(k.unreported, p.missing)
		if !k.covered {
			p.load.merge(Load{State: Unsure, Doubt: p.missing, provisional: pod.Marks.Pin})
			k.mayBeBusy = true
		}
	case k.everyPod.exists():
		p.load.merge(Load{State: Unsure, Doubt: k.everyPod})
	case pod.Phase >= NotReady && !workers.hasWorker && !k.covered:
		p.load.merge(Load{State: Unsure, Doubt: cmp.Or(p.missing, Doubt{Cause: OtherQueuesOnly})})
	}
}

// weighSilentHosts covers the silent workers whose pods cannot be seen.
func (k *risk) weighSilentHosts(r reading, silent []scalers.SilentWorker) {
	reports := func(host string) bool {
		return slices.ContainsFunc(r.snapshot.Workers, func(w scalers.Worker) bool { return w.Host == host })
	}
	if !r.target.known() {
		// A pod that was silent when Kubernetes last answered stays so until it reports.
		k.lastPods = slices.Clone(k.lastPods)
		for i := range k.lastPods {
			p := &k.lastPods[i]
			isBack := reports(p.hostname) || p.isClientOf(r.snapshot)
			if isBack || r.isPastProtectUntil(p.missing.Since) {
				p.keepsActive = false
			}
			if p.keepsActive {
				silent = append(silent, scalers.SilentWorker{Host: p.hostname, Since: p.missing.Since})
			}
		}
	}

	slices.SortStableFunc(silent, func(a, b scalers.SilentWorker) int { return cmp.Compare(a.Host, b.Host) })
	for _, s := range slices.CompactFunc(silent, func(a, b scalers.SilentWorker) bool { return a.Host == b.Host }) {
		k.noteSilence(Doubt{StoppedReporting, s.Since}, s.Host)
		k.untraced = cmp.Or(k.untraced, "a silent worker cannot be traced to a pod")
		if !reports(s.Host) {
			k.silence.unlistedHosts++
		}
	}
}
