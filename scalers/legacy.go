package scalers

import (
	"cmp"
	"slices"
	"time"
)

// This file goes once every source reports dated facts.

// Snapshot is the former name of Reading.
type Snapshot = Reading

// Brokerwide has every worker on the broker.
type Brokerwide struct {
	Roster                     Roster
	TakenAt, OpenAt, UnheardAt time.Time
	Incomplete                 bool
	SilenceAdvice              string
}

// A SilentWorker has stopped reporting.
type SilentWorker struct {
	ID, Host   string
	Since      time.Time
	MayHoldJob bool
	Jobs       int
}

// A FailedDefence is a safeguard that has stopped working.
type FailedDefence struct{ Name, Cause string }

// Takers counts the workers by what they do about a queue's waiting jobs.
type Takers struct {
	Full, Partial, Idle, PartialJobs int
	OnlyOne                          bool
}

// Rebuilt returns the roster of the given workers.
func (Roster) Rebuilt(workers []*Worker) Roster { return *NewRoster(workers) }

// Dated turns the reading of a source that still concludes into dated facts.
func (r Reading) Dated(now time.Time) Reading {
	if r.Roster != nil || r.Err != nil {
		return r
	}
	r.NeedsWorker, r.LastTake, r.AsOf = r.Wake, now, now
	if r.Recovering {
		r.CompleteAt = now.Add(time.Minute)
	}
	if r.Unsure {
		r.AsOf = now.Add(-time.Minute)
	}
	r.Queues = slices.Clone(r.Queues)
	pool := Pool{Queues: []string{}}
	for i, q := range r.Queues {
		r.Queues[i].OneConsumer = q.Takers.OnlyOne
		pool.Queues = append(pool.Queues, q.Name)
	}
	old := r.Workers
	if b := r.Brokerwide; b != nil {
		pool, r.Untraced, r.LastTake = Pool{}, "", b.TakenAt
		if b.Incomplete {
			r.AsOf = time.Time{}
		}
		for _, w := range b.Roster.All() {
			old = append(old, *w)
		}
	}
	var workers []*Worker
	hosts := map[string]bool{}
	for _, w := range old {
		pool.Slots = w.Slots
		w.Pools, w.Taking, w.AsOf, w.LastHeard = []Pool{pool}, w.Listening, cmp.Or(w.ReportedAt, now), cmp.Or(w.ReportedAt, now)
		if w.Unsure {
			w.AsOf = w.AsOf.Add(-2 * time.Second)
		}
		w.Jobs = slices.Clone(w.Jobs)
		for i := range w.Jobs {
			j := &w.Jobs[i]
			if j.StartedBefore = j.Started; j.Renewed.After(j.Started) {
				j.StartedBefore = j.Renewed
			}
			if !j.Earlier {
				j.StartedAfter = cmp.Or(j.Earliest, j.Started)
			}
			if !j.Selected {
				j.Queue = cmp.Or(j.Queue, "another")
			}
		}
		workers, hosts[w.Host], hosts[w.Address] = append(workers, &w), true, true
	}
	for _, s := range r.SilentWorkers {
		w := &Worker{ID: s.ID, Host: s.Host, Pools: []Pool{pool}, LastHeard: s.Since, AsOf: s.Since, NextBy: s.Since, Taking: r.Brokerwide != nil}
		if s.MayHoldJob {
			w.Jobs = []Job{{Count: max(1, s.Jobs)}}
		}
		workers = append(workers, w)
	}
	for client := range r.Clients {
		if !hosts[client] {
			workers = append(workers, &Worker{ID: client, Address: client})
		}
	}
	r.Roster = NewRoster(workers)
	r.Problems = slices.Clip(r.Problems)
	for _, p := range []Problem{{SuspectQueue, r.Suspect}, {WorkersUntraced, r.Untraced}} {
		if p.Message != "" {
			r.Problems = append(r.Problems, p)
		}
	}
	for _, d := range r.FailedDefences {
		r.Problems = append(r.Problems, Problem{BrokerRefuses, d.Cause})
	}
	return r
}
