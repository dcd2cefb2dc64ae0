package sidekiq

import (
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

// A job is one running job, or several of which the same is known.
type job struct {
	queue    string // empty if unknown
	class    string // empty if unknown
	presumed bool
	count    int
	started  time.Time // zero if unknown
	// renewed is set where started is only the earliest that the jobs can have
	// begun, and is the latest.
	renewed time.Time
}

// jobs returns everything that the process is known or thought to be running.
func (p *process) jobs() []job {
	jobs := append(slices.Clip(p.work.jobs), p.taken...) // copies only if there is something to add
	unlisted := job{count: p.busy - len(p.work.jobs)}
	if unlisted.count <= 0 {
		return jobs
	}
	if p.agesAreStale() {
		unlisted.started, unlisted.renewed = p.work.earliestStart, p.beatAt
	}
	return append(jobs, unlisted)
}

// agesAreStale reports whether the jobs' ages are wanted, and are known only from an earlier beat.
func (p *process) agesAreStale() bool {
	return p.work.agesWanted && p.work.reads == 0 && p.busy > 0 && !p.work.reportedAt.IsZero()
}

// unreportedSince returns the earliest that the process can have taken a job whose age is not known.
func (p *process) unreportedSince() time.Time {
	if p.agesAreStale() {
		return p.work.reportedAt
	}
	return p.reportedAt
}

// jobLists holds one process's jobs as snapshots have them, until the jobs change.
// To most queries they are all selected or none is, and those share a slice.
type jobLists struct {
	jobs      []job
	all, none []scalers.Job
	// checked means that this read has compared jobs with those of the process.
	checked bool
}

func (p *process) currentLists() *jobLists {
	if p.lists.checked {
		return &p.lists
	}
	if jobs := p.jobs(); !slices.Equal(jobs, p.lists.jobs) {
		p.lists = jobLists{jobs: jobs}
	}
	p.lists.checked = true
	return &p.lists
}

// jobsFor returns the member's jobs as the query sees them, and adds the selected ones to counts.
func (m member) jobsFor(state *queryState, counts []scalers.Queue, budget *budget) ([]scalers.Job, error) {
	l := m.currentLists()
	// queueOf returns where a job counts. One of an unknown queue may be the query's if the process serves it.
	queueOf := func(j job) (int, bool) {
		if j.queue == "" {
			return m.firstQueue, m.listener
		}
		return state.find(j.queue)
	}
	selected := 0
	for _, j := range l.jobs {
		if i, ok := queueOf(j); ok {
			counts[i].Running += j.count
			selected++
		}
	}

	var list *[]scalers.Job
	switch selected {
	case 0:
		list = &l.none
	case len(l.jobs):
		list = &l.all
	default:
		if err := budget.spend(len(l.jobs) * jobSize); err != nil {
			return nil, err
		}
		list = new([]scalers.Job)
	}
	if *list == nil {
		*list = slices.Grow(*list, len(l.jobs))
		for _, j := range l.jobs {
			_, ok := queueOf(j)
			*list = append(*list, scalers.Job{
				Count: j.count, Selected: ok, Queue: j.queue, Class: j.class, Presumed: j.presumed, Started: j.started, Renewed: j.renewed,
			})
		}
	}
	return *list, nil
}
