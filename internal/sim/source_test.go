package sim

import (
	"github.com/busyhold/busyhold/scalers"
)

// tracing is what ties a RabbitMQ connection to its pod.
type tracing string

const (
	byAddress tracing = "by address"
	byLabel   tracing = "by connection name"
	byNothing tracing = "behind a proxy"
)

// A source turns the broker's reports into snapshots, by the rules of the real ones.
type source struct {
	connectedAt int
	holds       map[*worker]hold

	// The policy keeps no snapshot, so these are used again.
	queue   [1]scalers.Queue
	workers []scalers.Worker
	jobs    []scalers.Job
}

// A hold is how long a connection has been seen to hold messages.
type hold struct {
	since   int
	earlier bool
}

func (w *world) snapshot(s *source) scalers.Snapshot {
	s.queue[0] = scalers.Queue{Name: "default", Waiting: w.broker.published.waiting}
	s.workers, s.jobs = s.workers[:0], s.jobs[:0]
	snap := scalers.Snapshot{Queues: s.queue[:]}
	if w.Broker == sidekiq {
		w.addProcesses(s, &snap)
	} else {
		w.addConnections(s, &snap)
	}
	snap.Workers = s.workers
	return snap
}

func (w *world) addProcesses(s *source, snap *scalers.Snapshot) {
	snap.Recovering = w.now-s.connectedAt < 2*reportEvery
	touchedAt := max(w.broker.touchedAt, s.connectedAt)
	for _, k := range w.broker.workers {
		switch {
		case k.reportedAt == long:
			continue
		case w.now-k.reportedAt >= hashLasts:
			snap.Silent = append(snap.Silent, k.host)
			continue
		}
		first := len(s.jobs)
		for _, j := range k.held {
			s.jobs = append(s.jobs, scalers.Job{Count: 1, Selected: true, Started: clock(j.startedAt)})
		}
		snap.Queues[0].Running += len(k.held)
		s.workers = append(s.workers, scalers.Worker{
			ID: k.host, Host: k.host, Listening: k.listening, Slots: w.Slots,
			Jobs: s.jobs[first:], Unsure: k.listening && k.reportedAt <= touchedAt,
		})
	}
}

func (w *world) addConnections(s *source, snap *scalers.Snapshot) {
	const settles = reportEvery + 2
	q := w.broker.published
	settled := w.now-max(q.touchedAt, s.connectedAt) >= settles
	snap.Queues[0].Running = q.running
	snap.Recovering = w.now-s.connectedAt < settles
	snap.Unsure = w.Broker == quorum && q.running == 0 && !settled
	empty := q.running == 0 && !snap.Unsure

	held := 0
	for _, k := range w.broker.workers {
		held += len(k.held)
	}
	for _, k := range w.broker.workers {
		if k.reportedAt == long {
			continue
		}
		c := scalers.Worker{
			ID: k.host, Address: "proxy", Listening: k.listening, Slots: w.Slots,
			Unsure: !empty && (!settled || held < q.running),
		}
		switch w.Tracing {
		case byLabel:
			c.Label = k.host
		case byNothing:
		default:
			c.Address = k.address
		}

		if empty || len(k.held) == 0 {
			delete(s.holds, k)
		} else {
			h, seen := s.holds[k]
			if !seen {
				h = hold{since: w.now, earlier: w.now == s.connectedAt}
				s.holds[k] = h
			}
			s.jobs = append(s.jobs, scalers.Job{Count: len(k.held), Selected: true, Started: clock(h.since), Earlier: h.earlier})
			c.Jobs = s.jobs[len(s.jobs)-1:]
		}
		s.workers = append(s.workers, c)
	}
}
