package sidekiq

import (
	"maps"
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

// rememberSilentFor is how long a process that stopped reporting without signing off stays listed.
const rememberSilentFor = 24 * time.Hour

// A roster holds every process that is known.
type roster struct {
	processes map[string]*process // by identity
	// lastBeatAt is when any process was last seen to beat again.
	lastBeatAt time.Time

	cachedDirectory *directory      // nil when a process has come or gone, or its queues have changed
	published       *scalers.Roster // as the last readings had it
}

// A directory finds processes by the queues that they serve.
type directory struct {
	all      []*process // sorted by identity
	byQueue  map[string][]*process
	anyQueue []*process // those that do not say which queues they serve
}

func (r *roster) directory() *directory {
	if r.cachedDirectory != nil {
		return r.cachedDirectory
	}
	d := &directory{byQueue: map[string][]*process{}}
	for _, identity := range slices.Sorted(maps.Keys(r.processes)) {
		p := r.processes[identity]
		d.all = append(d.all, p)
		if p.hasProfile && p.queues == nil {
			d.anyQueue = append(d.anyQueue, p)
		}
		for _, name := range p.queues {
			d.byQueue[name] = append(d.byQueue[name], p)
		}
	}
	r.cachedDirectory = d
	return d
}

// listeners returns the processes that serve, or may serve, a queue.
func (r *roster) listeners(queue string) []*process {
	d := r.directory()
	return append(slices.Clip(d.byQueue[queue]), d.anyQueue...)
}

// has reports whether some process meets a condition at that time.
func (r *roster) has(condition func(*process, time.Time) bool, now time.Time) bool {
	return slices.ContainsFunc(r.directory().all, func(p *process) bool { return condition(p, now) })
}

func (r *roster) add(p *process) { r.processes[p.identity], r.cachedDirectory = p, nil }

func (r *roster) remove(p *process) {
	delete(r.processes, p.identity)
	r.cachedDirectory = nil
}

// forgetPruned drops the pruned processes that are too old, or too many.
func (r *roster) forgetPruned(now time.Time) {
	var pruned []*process
	for _, p := range r.processes {
		if p.pruned {
			pruned = append(pruned, p)
		}
	}
	slices.SortFunc(pruned, func(a, b *process) int { return b.beatAt.Compare(a.beatAt) })
	info := 0
	for i, p := range pruned {
		// The dead must leave room for the living.
		info += p.infoLength
		if tooMany := i >= maxPruned || info > maxInfo/4; tooMany || now.Sub(p.beatAt) >= rememberSilentFor {
			r.remove(p)
		}
	}
}

// publish returns the processes as workers. While none changes it is the same roster, whose index is built once.
func (r *roster) publish() *scalers.Roster {
	var workers []*scalers.Worker
	for _, p := range r.directory().all {
		workers = append(workers, p.worker())
	}
	if r.published == nil || !slices.Equal(workers, r.published.All()) {
		r.published = scalers.NewRoster(workers)
	}
	return r.published
}
