package sim

import (
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

// tracing is what ties a RabbitMQ connection to its pod.
type tracing string

const (
	byAddress tracing = "by address"
	byLabel   tracing = "by connection name"
	byNothing tracing = "behind a proxy"
)

var queueNames = []string{"default", "other"}

// A source dates the broker's reports for one queue's trigger. What follows from the dates is left to the policy.
type source struct {
	queue       int
	connectedAt int
	firstHeard  map[*worker]int
	// holds are for the brokers that do not date a job.
	holds          map[*worker]hold
	counted        [2]int // the last two values of RabbitMQ's counter
	taken, waiting int
}

// A hold is a time in which a worker has been seen to have jobs without a break.
type hold struct{ after, before time.Time }

func (w *world) readBroker(s *source) scalers.Reading {
	q := w.broker.published[s.queue]
	r := scalers.Reading{
		Queues:   []scalers.Queue{{Name: queueNames[s.queue], Waiting: q.waiting}},
		LastTake: clock(max(q.touchedAt, s.connectedAt)), AsOf: clock(w.now),
	}
	var workers []*scalers.Worker
	if w.Broker.hasHeartbeats() {
		workers = w.processes(s, &r)
	} else {
		workers = w.connections(s, &r)
	}
	r.Roster = scalers.NewRoster(workers)
	return r
}

func (w *world) describe(s *source, k *worker) *scalers.Worker {
	if _, known := s.firstHeard[k]; !known {
		s.firstHeard[k] = w.now
	}
	return &scalers.Worker{
		ID: k.host, Taking: k.listening, Slots: w.Slots, Pools: []scalers.Pool{{Queues: queueNames, Slots: w.Slots}},
		FirstHeard: clock(s.firstHeard[k]), LastHeard: clock(max(k.reportedAt, s.firstHeard[k])),
	}
}

// processes are the workers of Sidekiq and Celery, which send heartbeats.
func (w *world) processes(s *source, r *scalers.Reading) (all []*scalers.Worker) {
	q := &r.Queues[0]
	r.CompleteAt = clock(s.connectedAt + 2*w.reportEvery())
	if w.Broker == sidekiq {
		q.Taken = w.broker.published[s.queue].taken
		if head := slices.IndexFunc(w.broker.queue, func(j job) bool { return j.queue == s.queue }); head >= 0 {
			q.Oldest = clock(w.broker.queue[head].pushedAt)
		}
	}
	for _, k := range w.broker.workers {
		// Redis stores Sidekiq's last heartbeat for a while. Celery's are heard only by those who listen.
		_, heard := s.firstHeard[k]
		stored := w.Broker == sidekiq && w.now-k.reportedAt < hashLasts
		if k.reportedAt == long || (!heard && !stored && k.reportedAt < s.connectedAt) {
			continue
		}
		p := w.describe(s, k)
		// A report may have been made just before a take of the same second.
		p.Host, p.AsOf = k.host, clock(k.reportedAt).Add(-time.Millisecond)
		p.NextBy = clock(max(k.reportedAt, s.connectedAt) + 2*w.reportEvery())
		all = append(all, p)
		if w.Broker == celery {
			p.Pools, p.Slots, p.Begun, p.Jobs = []scalers.Pool{{}}, 0, k.reportedBegun, w.heldJobs(s, k, k.held, func(job) string { return "" })
			continue
		}
		for i, j := range k.withCredit(w.Slots) {
			at := clock(j.startedAt)
			p.Jobs = append(p.Jobs, scalers.Job{Count: 1, Queue: queueNames[j.queue], StartedAfter: at, StartedBefore: at, Presumed: i >= len(k.held)})
			if j.queue == s.queue && !clock(w.now).After(p.NextBy) {
				q.Running++
			}
		}
	}
	return all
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

// connections are RabbitMQ's consumers, whose statistics are late.
func (w *world) connections(s *source, r *scalers.Reading) (all []*scalers.Worker) {
	lag, q := w.reportEvery()+2, w.broker.published[s.queue]
	r.Queues[0].Running, r.Queues[0].Taken = q.running, w.deliveries(s, q)
	r.CompleteAt = clock(s.connectedAt + lag)
	if w.Broker == quorum && q.running == 0 {
		r.AsOf = clock(w.now - lag)
	}
	// The queue's own count is newer than the statistics.
	empty := q.running == 0 && !r.AsOf.Before(r.LastTake)

	for _, k := range w.broker.workers {
		if k.reportedAt == long {
			continue
		}
		c, held := w.describe(s, k), k.held
		c.Address, c.Prefetches, c.AsOf = "proxy", true, clock(w.now-lag)
		switch w.Tracing {
		case byLabel:
			c.Label = k.host
		case byNothing:
		default:
			c.Address = k.address
		}
		if empty {
			c.AsOf, held = r.AsOf, slices.DeleteFunc(slices.Clone(held), func(j job) bool { return j.queue == s.queue })
		}
		c.Jobs = w.heldJobs(s, k, held, func(j job) string { return queueNames[j.queue] })
		all = append(all, c)
	}
	return all
}

// deliveries come in steps on a classic queue, and are carried forward at their last rate. A fall in its length shows at once.
func (w *world) deliveries(s *source, q counts) int {
	if w.Broker != classic {
		return q.taken
	}
	s.taken, s.waiting = s.taken+max(0, s.waiting-q.waiting), q.waiting
	if w.now%quorumEvery == 0 {
		s.counted = [2]int{s.counted[1], q.taken}
	}
	s.taken = max(s.taken, s.counted[1]+(s.counted[1]-s.counted[0])*(w.now%quorumEvery)/quorumEvery)
	return s.taken
}

// heldJobs dates a worker's jobs between when it was last seen to hold none and when it was last seen to take one.
func (w *world) heldJobs(s *source, k *worker, held []job, queueOf func(job) string) (jobs []scalers.Job) {
	if len(held) == 0 {
		delete(s.holds, k)
		return nil
	}
	h, seen := s.holds[k]
	if !seen {
		h.before = clock(w.now)
		if w.now > max(s.connectedAt, s.firstHeard[k]) {
			h.after = clock(min(k.reportedAt-w.reportEvery(), held[0].startedAt))
		}
	}
	if lastTaken := clock(held[len(held)-1].startedAt); lastTaken.After(h.before) {
		h.before = lastTaken
	}
	s.holds[k] = h
	for _, j := range held {
		jobs = append(jobs, scalers.Job{Count: 1, Queue: queueOf(j), StartedAfter: h.after, StartedBefore: h.before})
	}
	return jobs
}
