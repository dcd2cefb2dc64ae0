package sidekiq

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

// maxQueues is how many queues one query may select.
const maxQueues = 10_000

// A view is the part of the broker that one query is about.
type view struct {
	query  scalers.Query
	err    error
	queues []*queue // sorted by name
	// listeners were started on one of the queues; neighbours only share a host with one.
	listeners, neighbours []*process
	watch                 *watch // nil if no listener is alive
}

// plan returns a view for each query, which is good until the next read.
func (s *source) plan(queries []scalers.Query, idx index) []view {
	now := s.now()
	s.forget(now)

	if s.directory == nil {
		s.directory = newDirectory(s.roster)
	}
	dir := s.directory
	if slices.ContainsFunc(queries, hasPattern) {
		s.matcher.learn(s.knownQueues(idx))
	}
	s.views = slices.Grow(s.views[:0], len(queries))[:len(queries)]
	var names []string
	for i, query := range queries {
		names = append(names[:0], query.Queues...)
		if hasPattern(query) {
			names = append(names, s.matcher.match(query, now)...)
		}
		slices.Sort(names)
		names = slices.Compact(names)

		v := &s.views[i]
		*v = view{query: query, queues: v.queues[:0]}
		if len(names) > maxQueues {
			v.err = fmt.Errorf("more than %d queues %w; narrow the pattern", maxQueues, scalers.ErrUnsuitable)
			continue
		}
		for _, name := range names {
			q := s.queue(name)
			q.wantedAt, q.listeners = now, dir.listenersOf(name)
			v.queues = append(v.queues, q)
		}
		v.listeners, v.neighbours = dir.around(v.queues)
	}
	return s.views
}

// forget drops what no query has wanted for a while. It looks only now and
// then, so that a read of one queue does not pay for all the others.
func (s *source) forget(now time.Time) {
	if now.Sub(s.sweptAt) < time.Second {
		return
	}
	s.sweptAt = now
	maps.DeleteFunc(s.queues, func(_ string, q *queue) bool { return now.Sub(q.wantedAt) > forgetAfter })
	maps.DeleteFunc(s.matcher.results, func(_ patterns, m *matches) bool { return now.Sub(m.wantedAt) > forgetAfter })
}

func hasPattern(q scalers.Query) bool { return q.Pattern != nil }

// knownQueues lists every queue that a pattern might match. The `queues` set
// lacks those that have only scheduled jobs, or whose jobs are all running
// since it was cleared.
func (s *source) knownQueues(idx index) []string {
	names := slices.AppendSeq(slices.Clone(idx.queues), maps.Keys(s.directory.byQueue))
	for _, set := range s.timed {
		names = slices.AppendSeq(names, maps.Keys(set.times))
	}
	return names
}

// find returns the position of a queue in the view.
func (v *view) find(name string) (int, bool) {
	return slices.BinarySearchFunc(v.queues, name, (*queue).compare)
}

// served returns the position of the first of the view's queues that p takes
// jobs from, and whether p takes jobs from no others.
func (v *view) served(p *process) (first int, only bool) {
	first, only = -1, p.queues != nil
	for _, name := range p.queues {
		i, ok := v.find(name)
		only = only && ok
		if ok && first < 0 {
			first = i
		}
	}
	return max(first, 0), only
}

// A directory finds processes by what they do and where they run.
type directory struct {
	byQueue, byHost map[string][]*process
	unspecific      []*process // those that do not say which queues they serve
}

func newDirectory(r roster) *directory {
	d := &directory{byQueue: map[string][]*process{}, byHost: map[string][]*process{}}
	for _, p := range r.sorted() {
		if !p.described {
			continue
		}
		d.byHost[p.host] = append(d.byHost[p.host], p)
		if p.queues == nil {
			d.unspecific = append(d.unspecific, p)
		}
		for _, name := range p.queues {
			d.byQueue[name] = append(d.byQueue[name], p)
		}
	}
	return d
}

func (d *directory) listenersOf(queue string) []*process {
	if len(d.unspecific) == 0 {
		return d.byQueue[queue]
	}
	return slices.Concat(d.byQueue[queue], d.unspecific)
}

func (d *directory) around(queues []*queue) (listeners, neighbours []*process) {
	seen, hosts := map[*process]bool{}, map[string]bool{}
	for _, q := range queues {
		for _, p := range q.listeners {
			if !seen[p] {
				seen[p] = true
				listeners = append(listeners, p)
			}
		}
	}
	for _, listener := range listeners {
		if hosts[listener.host] {
			continue
		}
		hosts[listener.host] = true
		for _, p := range d.byHost[listener.host] {
			if !seen[p] {
				neighbours = append(neighbours, p)
			}
		}
	}
	return listeners, neighbours
}
