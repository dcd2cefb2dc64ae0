package sidekiq

import (
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

// shortJob is the length below which a beat often finds a thread between two
// jobs, so that a process working flat out can look idle.
const shortJob = 100 * time.Millisecond

// A report is what one beat said of a process's threads.
type report struct {
	busy int
	jobs []job // fewer than busy if the work hash was not read
}

// A stance is what a report shows a process to do about a queue's waiting jobs.
type stance int

const (
	unclear stance = iota
	full           // no thread is free for the queue
	partial        // one is free, and others run the queue's jobs
	idle           // one is free, and none runs the queue's jobs
)

func (p *process) stanceOn(queue string, r report) stance {
	if p.concurrency > 0 && max(r.busy, len(r.jobs)) >= p.concurrency {
		return full
	}
	if len(r.jobs) < r.busy {
		return unclear
	}
	c, known := p.capsuleOf(queue)
	used, held := 0, 0
	for _, j := range r.jobs {
		if j.queue == "" {
			return unclear
		}
		if j.queue == queue {
			held++
		}
		if c.queues == nil || slices.Contains(c.queues, j.queue) {
			used++
		}
	}
	switch {
	case c.concurrency > 0 && used >= c.concurrency:
		return full
	case held > 0:
		return partial
	case known && (c.concurrency > 0 || used == 0):
		return idle
	}
	return unclear
}

// countTakers sorts the listeners of a queue in which jobs wait by their reports since the backlog began.
func (s *source) countTakers(q *queue, now time.Time) (takers scalers.Takers) {
	since, running := latest(q.backlog.since, s.connectedAt), 0
	for _, p := range s.roster.directory().listeners(q.name) {
		if p.quiet || !p.beating(now) || p.lastBeatAfter.Before(since) {
			continue
		}
		switch p.stanceOn(q.name, report{p.busy, p.work.jobs}) {
		case full:
			takers.Full++
			running += p.busy
		case partial:
			takers.Partial++
			takers.PartialJobs += countJobsFrom(q.name, p.work.jobs)
			running += p.busy
		case idle:
			if p.reportedSince(since) && p.stanceOn(q.name, p.previousReport) == idle {
				takers.Idle++
			}
		case unclear:
		}
	}
	if jobsAreShort := q.backlog.recent.update(q.taken, now)*shortJob.Seconds() > float64(max(1, running)); jobsAreShort {
		takers.Idle = 0
	}
	return takers
}

func countJobsFrom(queue string, jobs []job) (n int) {
	for _, j := range jobs {
		if j.queue == queue {
			n++
		}
	}
	return n
}

// A takeRate measures how fast jobs have lately been taken from a queue.
type takeRate struct {
	since    time.Time
	taken    int     // by since
	previous float64 // jobs a second, in the period that ended at since
}

// update returns the jobs taken each second, in this period or the one before, whichever is more.
func (r *takeRate) update(taken int, now time.Time) float64 {
	if r.since.IsZero() {
		*r = takeRate{since: now, taken: taken}
	}
	elapsed := now.Sub(r.since)
	rate := float64(taken-r.taken) / max(1, elapsed.Seconds())
	higher := max(rate, r.previous)
	if elapsed > twoBeats/2 {
		*r = takeRate{since: now, taken: taken, previous: rate}
	}
	return higher
}
