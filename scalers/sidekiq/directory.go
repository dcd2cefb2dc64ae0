package sidekiq

import (
	"maps"
	"slices"
)

// A directory finds processes by the queues that they serve, and by host.
type directory struct {
	all             []*process // sorted by identity
	byQueue, byHost map[string][]int
	anyQueue        []int // those that do not say which queues they serve

	// These are kept only to be filled again by members.
	found    []member
	position []int // for each process, its place in found counted from 1, or 0
}

// A member is a process that belongs in a query's snapshot.
type member struct {
	*process
	index int // in the directory
	// serves counts the query's queues that it is known to serve, and
	// firstQueue is the position of the first.
	serves, firstQueue int
	// listener means that it serves, or may serve, one of the query's queues.
	// Any other member only shares a host with a listener.
	listener bool
}

// servesOnlyQuery reports whether every job that the process can have is the query's.
func (m member) servesOnlyQuery() bool { return m.queues != nil && m.serves == len(m.queues) }

func (r *roster) directory() *directory {
	if r.cachedDirectory != nil {
		return r.cachedDirectory
	}
	d := &directory{byQueue: map[string][]int{}, byHost: map[string][]int{}}
	for _, identity := range slices.Sorted(maps.Keys(r.processes)) {
		p, i := r.processes[identity], len(d.all)
		if !p.hasProfile {
			continue
		}
		d.all = append(d.all, p)
		d.byHost[p.host] = append(d.byHost[p.host], i)
		if p.queues == nil {
			d.anyQueue = append(d.anyQueue, i)
		}
		for _, name := range p.queues {
			d.byQueue[name] = append(d.byQueue[name], i)
		}
	}
	d.position = make([]int, len(d.all))
	r.cachedDirectory = d
	return d
}

// listeners returns the processes that serve, or may serve, a queue.
func (d *directory) listeners(queue string) []*process {
	var listeners []*process
	for _, i := range slices.Concat(d.byQueue[queue], d.anyQueue) {
		listeners = append(listeners, d.all[i])
	}
	return listeners
}

// hasListener reports whether a process that serves, or may serve, the queue meets a condition.
func (d *directory) hasListener(queue string, meets func(*process) bool) bool {
	at := func(i int) bool { return meets(d.all[i]) }
	return slices.ContainsFunc(d.byQueue[queue], at) || slices.ContainsFunc(d.anyQueue, at)
}

// members returns the listeners of the queues, and then the other processes on
// their hosts. The result is good until the next call.
func (d *directory) members(queues []*queue) []member {
	for _, m := range d.found {
		d.position[m.index] = 0
	}
	d.found = d.found[:0]
	if len(queues) == 0 {
		return nil
	}

	for position, q := range queues {
		for _, i := range d.byQueue[q.name] {
			d.add(member{index: i, firstQueue: position, listener: true}).serves++
		}
	}
	for _, i := range d.anyQueue {
		d.add(member{index: i, listener: true})
	}
	var lastHost string
	for _, listener := range d.found {
		if len(d.found) == len(d.all) {
			break
		}
		if listener.host == lastHost {
			continue
		}
		lastHost = listener.host
		for _, i := range d.byHost[listener.host] {
			d.add(member{index: i})
		}
	}
	return d.found
}

// add returns the process's entry in found, which is m if it had none.
func (d *directory) add(m member) *member {
	if d.position[m.index] == 0 {
		m.process = d.all[m.index]
		d.found = append(d.found, m)
		d.position[m.index] = len(d.found)
	}
	return &d.found[d.position[m.index]-1]
}
