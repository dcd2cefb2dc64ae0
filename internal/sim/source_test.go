package sim

import (
	"slices"

	"github.com/busyhold/busyhold/scalers"
)

// tracing is what ties a RabbitMQ connection to its pod.
type tracing string

const (
	byAddress tracing = "by address"
	byLabel   tracing = "by connection name"
	byNothing tracing = "behind a proxy"
)

// A source turns the broker's reports into one queue's snapshots, by the rules of the real ones.
type source struct {
	queue       int
	connectedAt int
	holds       map[*worker]hold
	heard       map[*worker]bool
	counted     [2]int // the last two values of RabbitMQ's counter
	taken       int

	// The policy keeps no snapshot, so these are used again.
	queues  [1]scalers.Queue
	workers []scalers.Worker
	jobs    []scalers.Job
}

// A hold is how long a connection has been seen to hold messages.
type hold struct {
	since, earliest int
	earlier         bool
}

func (w *world) snapshot(s *source) scalers.Snapshot {
	q := w.broker.published[s.queue]
	s.queues[0] = scalers.Queue{Name: "default", Waiting: q.waiting, Taken: w.taken(s, q)}
	if q.waiting > 0 {
		s.queues[0].Takers = w.takers(s, q)
	}
	s.workers, s.jobs = s.workers[:0], s.jobs[:0]
	snap := scalers.Snapshot{Queues: s.queues[:]}
	if w.Broker == sidekiq {
		w.addProcesses(s, &snap)
	} else {
		w.addConnections(s, &snap)
	}
	snap.Workers = s.workers
	return snap
}

// taken is live on Sidekiq. RabbitMQ's counters come in steps, and are carried forward at their last rate.
func (w *world) taken(s *source, q counts) int {
	if w.Broker != classic {
		return q.taken
	}
	if w.now%quorumEvery == 0 {
		s.counted = [2]int{s.counted[1], q.taken}
	}
	s.taken = max(s.taken, s.counted[1]+(s.counted[1]-s.counted[0])*(w.now%quorumEvery)/quorumEvery)
	return s.taken
}

func (w *world) takers(s *source, q counts) (t scalers.Takers) {
	for _, k := range w.broker.workers {
		switch {
		case !k.listening || k.reportedAt <= q.backlogSince:
		case len(k.held) >= w.Slots:
			t.Full++
		case s.selected(k.held) > 0:
			t.Partial++
			t.PartialJobs += s.selected(k.held)
		case k.idleSince > q.backlogSince && k.idleSince < k.reportedAt:
			t.Idle++
		}
	}
	return t
}

func (w *world) addProcesses(s *source, snap *scalers.Snapshot) {
	snap.Recovering = w.now-s.connectedAt < 2*w.reportEvery()
	if head := slices.IndexFunc(w.broker.queue, func(j job) bool { return j.queue == s.queue }); head >= 0 {
		snap.Queues[0].Oldest = clock(w.broker.queue[head].pushedAt)
	}
	touchedAt := max(w.broker.queues[s.queue].touchedAt, s.connectedAt)
	for _, k := range w.broker.workers {
		if k.reportedAt == long {
			continue
		}
		unsure := k.listening && k.reportedAt <= touchedAt
		if silence := w.now - k.reportedAt; silence >= hashLasts {
			if silence < memberLasts {
				snap.Silent = append(snap.Silent, k.host)
			}
			if s.heard[k] {
				snap.SilentWorkers = append(snap.SilentWorkers, scalers.SilentWorker{
					ID: k.host, Host: k.host, Since: clock(k.reportedAt), MayHoldJob: k.listening && (unsure || len(k.held) > 0),
				})
			}
			continue
		}
		s.heard[k] = true
		first := len(s.jobs)
		held := k.withCredit(w.Slots)
		for _, j := range held {
			s.jobs = append(s.jobs, scalers.Job{Count: 1, Selected: j.queue == s.queue, Started: clock(j.startedAt)})
		}
		snap.Queues[0].Running += s.selected(held)
		s.workers = append(s.workers, scalers.Worker{
			ID: k.host, Host: k.host, Listening: k.listening, Slots: w.Slots,
			Jobs: s.jobs[first:], Unsure: unsure, UnsureSince: clock(k.reportedAt),
		})
	}
}

// withCredit adds to a process's last report the jobs that were seen to leave the queue since.
func (k *worker) withCredit(slots int) []job {
	held := slices.Clip(k.held)
	for _, j := range k.jobs {
		seenWaiting := j.pushedAt < j.startedAt
		if seenWaiting && j.startedAt >= k.reportedAt && len(held) < slots && !slices.Contains(k.held, j) {
			held = append(held, j)
		}
	}
	return held
}

// selected counts the jobs that are from the source's queue.
func (s *source) selected(jobs []job) (n int) {
	for _, j := range jobs {
		if j.queue == s.queue {
			n++
		}
	}
	return n
}

func (w *world) addConnections(s *source, snap *scalers.Snapshot) {
	settles := w.reportEvery() + 2
	q := w.broker.published[s.queue]
	settled := w.now-max(q.touchedAt, s.connectedAt) >= settles
	snap.Queues[0].Running = q.running
	snap.Recovering = w.now-s.connectedAt < settles
	snap.Unsure, snap.UnsureSince = w.Broker == quorum && q.running == 0 && !settled, clock(q.at)
	empty := q.running == 0 && !snap.Unsure

	held := 0
	for _, k := range w.broker.workers {
		held += s.selected(k.held)
	}
	for _, k := range w.broker.workers {
		if k.reportedAt == long {
			continue
		}
		c := scalers.Worker{
			ID: k.host, Address: "proxy", Prefetches: true, Listening: k.listening, Slots: w.Slots,
			Unsure: !empty && (!settled || held < q.running), UnsureSince: clock(k.reportedAt),
		}
		switch w.Tracing {
		case byLabel:
			c.Label = k.host
		case byNothing:
		default:
			c.Address = k.address
		}
		selected, other := s.selected(k.held), len(k.held)-s.selected(k.held)
		if empty {
			selected = 0
		}
		c.Jobs = w.heldMessages(s, k, selected, other)
		s.workers = append(s.workers, c)
	}
}

func (w *world) heldMessages(s *source, k *worker, selected, other int) []scalers.Job {
	if selected+other == 0 {
		delete(s.holds, k)
		return nil
	}
	h, seen := s.holds[k]
	if !seen {
		h = hold{since: w.now, earliest: k.reportedAt - w.reportEvery(), earlier: w.now == s.connectedAt}
		// An outage holds up a report.
		h.earliest = min(h.earliest, k.held[0].startedAt)
		s.holds[k] = h
	}
	job := scalers.Job{Started: clock(h.since), Earliest: clock(h.earliest), Renewed: clock(k.held[len(k.held)-1].startedAt), Earlier: h.earlier}
	ours, others := job, job
	ours.Count, ours.Selected, others.Count = selected, true, other
	return slices.DeleteFunc([]scalers.Job{ours, others}, func(j scalers.Job) bool { return j.Count == 0 })
}
