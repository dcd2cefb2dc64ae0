package sidekiq

import (
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

func (s *source) snapshots(states []queryState, budget *budget) []scalers.Snapshot {
	now := s.now()
	common := scalers.Snapshot{
		Silent:     s.roster.silentHosts(),
		Clients:    s.roster.liveHosts(),
		Recovering: now.Sub(latest(s.connectedAt, s.lostBeatAt)) < twoBeats,
	}
	s.roster.enqueuesDueJobs = slices.ContainsFunc(s.roster.directory().all, (*process).fetching)
	for _, p := range s.roster.directory().all {
		if p.lists.checked = false; !p.alive {
			p.lists = jobLists{}
		}
	}
	snapshots := make([]scalers.Snapshot, len(states))
	for i := range states {
		state, snap := &states[i], &snapshots[i]
		*snap = common
		err := s.addQueues(snap, state, now)
		if err == nil {
			err = s.addWorkers(snap, state, budget, now)
		}
		if err != nil {
			*snap = scalers.Snapshot{Err: err}
			continue
		}
		s.checkSpelling(snap, state.query)
		snap.Queues = state.publish(snap.Queues)
	}
	return snapshots
}

// publish returns a copy of the query's counts that will not change. Most queues
// stay as they are, so it is usually the copy that the last snapshot has.
func (state *queryState) publish(counts []scalers.Queue) []scalers.Queue {
	if len(counts) != 1 {
		return slices.Clone(counts)
	}
	q := state.queues[0]
	if !slices.Equal(q.published, counts) {
		q.published = slices.Clone(counts)
	}
	return q.published
}

// addQueues leaves the counts in s.counts, which the next query reuses, so they have to go through publish.
func (s *source) addQueues(snap *scalers.Snapshot, state *queryState, now time.Time) error {
	if state.err != nil {
		return state.err
	}
	s.counts = slices.Grow(s.counts[:0], len(state.queues))
	snap.Queues = s.counts[:len(state.queues)]
	for i, q := range state.queues {
		if q.err != nil {
			return s.keyError("queue:"+q.name, q.err)
		}
		snap.Queues[i] = scalers.Queue{
			Name: q.name, Waiting: q.length, Paused: q.paused, Taken: q.taken, Orphaned: s.orphans.byQueue[q.name],
		}
		if q.backlog != nil {
			snap.Queues[i].Oldest, snap.Queues[i].Takers = q.oldest(now), q.backlog.takers
		}
		if now.Sub(q.leftAt) < inTransit {
			// A process that has not registered yet has only just started.
			snap.Unsure, snap.UnsureSince = true, now.Add(-2*inTransit)
		}
	}
	s.addDue(snap, state.query.Lookahead, now)
	return nil
}

// addWorkers lists the query's workers, and adds their jobs to the running counts.
func (s *source) addWorkers(snap *scalers.Snapshot, state *queryState, budget *budget, now time.Time) error {
	members := s.roster.directory().members(state.queues)
	if err := budget.spend(len(members) * workerSize); err != nil {
		return err
	}
	snap.Workers = slices.Grow(snap.Workers, len(members))
	for _, m := range members {
		if !m.alive {
			continue
		}
		jobs, err := m.jobsFor(state, snap.Queues, budget)
		if err != nil {
			return err
		}
		snap.Workers = append(snap.Workers, scalers.Worker{
			ID: m.identity, Host: m.host, Listening: m.listener && !m.quiet, Slots: m.concurrency, Jobs: jobs,
		})
	}
	s.addDoubts(snap, state, members, now)
	return nil
}

// addDoubts notes the jobs that may have been taken and not reported.
func (s *source) addDoubts(snap *scalers.Snapshot, state *queryState, members []member, now time.Time) {
	snap.FailedDefences = state.failedDefences()
	if state.query.Rates && (s.link.Refuses("lindex") || s.link.Refuses("lpos")) {
		snap.FailedDefences = append(snap.FailedDefences, samplingRefused)
	}
	if slices.ContainsFunc(members, func(m member) bool { return m.alive && s.cannotReadWork(m.process) }) {
		snap.FailedDefences = append(snap.FailedDefences, scanRefused)
	}
	touched := s.lastTouch(state, snap.Queues, now)
	hasListener := slices.ContainsFunc(snap.Workers, func(w scalers.Worker) bool { return w.Listening })
	vanished := !hasListener && state.jobVanished(now)
	if vanished {
		// Whoever took it has not reported it yet, or cannot.
		snap.Unsure, snap.UnsureSince = true, now.Add(-twoBeats)
		for _, q := range state.queues {
			s.keepWatching(q, now)
		}
	}

	workers := snap.Workers // those of the live members, in the same order
	for _, m := range members {
		switch {
		case m.alive:
			m.addDoubt(&workers[0], touched, now)
			workers = workers[1:]
		case m.listener && m.silent(now):
			m.mayHaveTaken = m.mayHaveTaken || vanished
			snap.SilentWorkers = append(snap.SilentWorkers, scalers.SilentWorker{
				ID: m.identity, Host: m.host, Since: m.beatAt, MayHoldJob: m.mayHoldJob(),
			})
		}
	}
}

func (p *process) addDoubt(w *scalers.Worker, touched, now time.Time) {
	if !w.Listening {
		return
	}
	touchedSinceReport := !p.reportedSince(touched)
	p.mayHaveTaken = p.mayHaveTaken || touchedSinceReport
	// A process whose beat is late may have moved to a new master, where touches are not seen.
	if touchedSinceReport || !p.beating(now) {
		w.Unsure, w.UnsureSince = true, p.unreportedSince()
	}
}
