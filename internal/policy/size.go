package policy

import "time"

const (
	// hpaActs is how long the HPA may take to act on a value.
	hpaActs = 10 * time.Second
	// hpaTolerancePercent is how far from its target the HPA changes nothing.
	hpaTolerancePercent = 10
	// podStarts is how long a pod that was asked for may take to start listening.
	podStarts = 5 * time.Minute
	// rolloutStep is how long the number of hosts must stand still before a
	// missing one is taken to be gone, and an extra one to be more than a rollout's surge.
	rolloutStep = time.Minute
	// connectionShows is how long a broker's statistics may take to show a new connection.
	connectionShows = 20 * time.Second
)

// A size is how many pods the workload has: the number that can be repeated to
// the HPA without adding a pod or losing one.
type size struct {
	pods int
	// workers are those that listen, and those that have gone silent.
	workers workerCount

	holding        bool      // pods has been set since work began
	fromKubernetes bool      // which counts better than the broker does
	requested      windowMax // the pods that demand has lately called for

	start workStart

	changedAt time.Time // when workers.most last changed
	// grownAt is when pods was last raised to hosts that demand did not request.
	grownAt time.Time
	// overcounted means that still more hosts followed, so some were not replicas of ours.
	overcounted bool
}

// A workStart is what is known of the hosts that were there when the work began.
type workStart struct {
	// at is when work was first suspected, and then when a job was first seen.
	at     time.Time
	sawJob bool
	// hosts is the most that have shown a connection within connectionShows of that.
	hosts int
}

// countPods works out the size. At the last decision this trigger requested so
// many pods, and the others held or requested so many.
func countPods(r reading, w *work, k *risk, last *size, requested, byOthers int) size {
	s := *last
	s.workers = w.listening
	s.workers.least += k.silence.unlistedHosts
	s.workers.most += k.silence.unlistedHosts
	if r.target.known() {
		s.requested = s.requested.add(requested, hpaActs, r.now)
		s.followKubernetes(r.target, max(s.requested.max(), byOthers))
		s.changedAt = r.now
		return s
	}

	s.requested = s.requested.add(max(requested, byOthers), podStarts, r.now)
	if s.workers.most != last.workers.most {
		s.changedAt = r.now
	}
	s.followBroker(r, w, k)
	return s
}

// followKubernetes takes the target's replicas, except for a rise that is our
// own doing. Within its tolerance the HPA adopts the number of pods that exist,
// surge included, so repeating that during a rollout would raise it again and again.
func (s *size) followKubernetes(t *Target, requested int) {
	ours := max(s.pods, requested)
	withinTolerance := t.Replicas*(100-hpaTolerancePercent) <= ours*100
	mayIncludeSurge := s.holding && t.Rollout && withinTolerance
	s.pods = t.Replicas
	if mayIncludeSurge {
		s.pods = min(t.Replicas, ours)
	}
	s.holding, s.fromKubernetes = true, true
	s.start = workStart{sawJob: true} // Kubernetes has counted them
}

// followBroker counts the hosts that were listening when the work began, and those that have joined them.
func (s *size) followBroker(r reading, w *work, k *risk) {
	workers, requested := s.workers, s.requested.max()
	showsEveryWorker := !workers.incomplete && workers.most > 0
	switch {
	case k.recovering:
		s.pods, s.changedAt = max(s.pods, workers.least), r.now
	case !s.holding || !k.mayBeBusy:
		s.pods, s.fromKubernetes, s.grownAt, s.overcounted = workers.least, false, time.Time{}, false
	case showsEveryWorker && !s.fromKubernetes && s.hasSettled(r.now):
		s.pods = min(s.pods, workers.most)
	}

	// New hosts count at once only up to the replicas requested; others may be surge pods.
	s.pods = max(s.pods, min(requested, workers.most))
	s.growToEarlierConnections(r, w, k)
	s.growToLastingHosts(r.now)
	if workers.incomplete {
		// With no workers to count, each running job may be on a pod of its own.
		s.pods = max(s.pods, min(max(requested, podsFor(float64(w.running), r.settings)), w.running))
	}
	s.holding = k.mayBeBusy
}

// growToEarlierConnections counts the hosts that were there when the work began,
// although the broker was late to show their connections, or what those listen to.
func (s *size) growToEarlierConnections(r reading, w *work, k *risk) {
	hasJob := k.busy || w.running > 0
	if isFirstJob := hasJob && !s.start.sawJob; isFirstJob || !s.holding {
		s.start = workStart{at: r.now, sawJob: hasJob}
	}
	age := r.now.Sub(s.start.at)
	if age <= connectionShows {
		s.start.hosts = max(s.start.hosts, w.connectedHosts(r.snapshot))
	}
	// A host that is first seen to listen later than this is more likely a rollout's surge.
	if age <= connectionShows+rolloutStep {
		s.pods = max(s.pods, min(s.start.hosts, s.workers.least))
	}
}

func (s *size) hasSettled(now time.Time) bool { return now.Sub(s.changedAt) > rolloutStep }

// growToLastingHosts counts the hosts that something else added, such as a cron
// trigger, once they have outlasted a rollout's surge. If holding them brings
// yet more, they were not replicas of ours, and it does not count such hosts again.
func (s *size) growToLastingHosts(now time.Time) {
	switch {
	case s.workers.least <= s.pods, s.overcounted:
	case now.Sub(s.grownAt) < podStarts:
		s.overcounted = true
	case s.hasSettled(now):
		s.pods, s.grownAt = s.workers.least, now
	}
}
