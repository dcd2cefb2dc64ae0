package sidekiq

import (
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

func (s *source) snapshots(views []view, idx index) []scalers.Snapshot {
	now, silent := s.now(), s.roster.silent()
	s.clients = s.roster.liveHosts(s.clients)
	snapshots := make([]scalers.Snapshot, len(views))
	for i := range views {
		v := &views[i]
		snap := scalers.Snapshot{Silent: silent, Clients: s.clients, Recovering: now.Sub(s.link.doubtedAt) < twoBeats}
		if err := s.addQueues(&snap, v, idx, now); err != nil {
			snapshots[i].Err = err
			continue
		}
		v.addWorkers(&snap, now)
		snapshots[i] = snap
	}
	return snapshots
}

func (s *source) addQueues(snap *scalers.Snapshot, v *view, idx index, now time.Time) error {
	snap.Queues = make([]scalers.Queue, len(v.queues))
	for i, q := range v.queues {
		if q.err != nil {
			return s.keyError("queue:"+q.name, q.err)
		}
		_, paused := idx.paused[q.name]
		snap.Queues[i] = scalers.Queue{Name: q.name, Waiting: q.length, Paused: paused}
		if now.Sub(q.leftAt) < inTransit {
			// A process that has not registered yet has only just started.
			snap.Unsure, snap.UnsureSince = true, now.Add(-2*inTransit)
		}
	}

	until := now.Add(v.query.Lookahead)
	for _, set := range s.timed {
		seen := 0
		for i := range snap.Queues {
			q := &snap.Queues[i]
			due := set.due(q.Name, until)
			q.Due += due
			if !q.Paused {
				seen += due
			}
		}
		snap.MaybeDue += set.beyond(seen, until)
	}
	return v.err
}

func (v *view) addWorkers(snap *scalers.Snapshot, now time.Time) {
	var reporters []*process // the process behind each worker
	for i, p := range slices.Concat(v.listeners, v.neighbours) {
		if p.alive {
			snap.Workers = append(snap.Workers, v.worker(p, i < len(v.listeners), snap.Queues))
			reporters = append(reporters, p)
		}
	}

	// A process that came back after the watches were chosen has not been covered.
	touched := now
	if v.watch != nil {
		touched = v.lastTouch(slices.ContainsFunc(snap.Queues, func(q scalers.Queue) bool {
			return q.Running > 0 || (q.Waiting > 0 && !q.Paused)
		}), now)
	}
	for i, p := range reporters {
		w := &snap.Workers[i]
		if w.Listening && !p.reportedSince(touched) {
			w.Unsure, w.UnsureSince = true, p.reportedAt
			p.mayHaveTaken = true
		}
	}
	v.addSilentWorkers(snap, touched, now)
	if v.watch != nil && v.watch.failure != nil {
		snap.FailedDefences = []scalers.FailedDefence{{
			Name:  "queue-watch",
			Cause: "WATCH failed, so a job that an idle worker takes is missed until its next heartbeat: " + v.watch.failure.Error(),
		}}
	}
}

// worker describes p, and adds its jobs to the running counts of queues.
func (v *view) worker(p *process, listener bool, queues []scalers.Queue) scalers.Worker {
	w := scalers.Worker{ID: p.identity, Host: p.host, Listening: listener && !p.quiet, Slots: p.concurrency}
	jobs := p.jobs()
	w.Jobs = slices.Grow(w.Jobs, len(jobs))
	for _, j := range jobs {
		i, selected := v.find(j.queue)
		if j.queue == "" && listener {
			i, _ = v.served(p)
			selected = true
		}
		if selected {
			queues[i].Running += j.count
		}
		w.Jobs = append(w.Jobs, scalers.Job{Count: j.count, Selected: selected, Started: j.started})
	}
	return w
}
