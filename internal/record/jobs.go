package record

import (
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

// startJitter is how far two reports may differ about when one job began.
const startJitter = 2 * time.Second

// A job is one of a worker's, or several that are alike.
type job struct {
	worker, queue, class string
	count                int
	started              time.Time
	// renewed is when another job may last have taken its place unseen.
	renewed  time.Time
	presumed bool
	// signedOff means that its worker has not reported since it was told to stop.
	signedOff bool
}

func (j job) resembles(other job) bool {
	return j.queue == other.queue && j.class == other.class && j.started.Sub(other.started).Abs() <= startJitter
}

type endedJob struct {
	job
	at time.Time
}

// A report is the jobs of a pod's workers, and when any of those was last listed.
type report struct {
	jobs []job
	at   time.Time
}

// A jobList follows the jobs of one pod from report to report.
type jobList struct {
	last report
	// ended jobs have left a report, and are oldest first.
	ended []endedJob
	// workers are those last listed, and dead those of the container before. A broker may list them for a while yet.
	workers, dead []string
}

// see keeps the jobs of a worker that is no longer listed: it has exited or fallen silent, with or without them.
func (l *jobList) see(workers []*scalers.Worker, now time.Time) {
	hasReport := false
	for _, w := range workers {
		if slices.Contains(l.dead, w.ID) {
			continue
		}
		if !hasReport {
			hasReport, l.last.at, l.workers = true, now, l.workers[:0]
		}
		l.workers = append(l.workers, w.ID)
		if !l.isUnchanged(w) {
			l.replace(w, now)
		}
	}
	if hasReport && len(l.last.jobs) > 0 {
		l.dropDeparted(now)
	}
}

func jobOf(w *scalers.Worker, j scalers.Job) job {
	return job{
		worker: w.ID, queue: j.Queue, class: j.Class, count: j.Count,
		started: j.Started, renewed: j.Renewed, presumed: j.Presumed, signedOff: w.SignedOff,
	}
}

func (l *jobList) isUnchanged(w *scalers.Worker) bool {
	next := w.Jobs
	for _, j := range l.last.jobs {
		if j.worker != w.ID {
			continue
		}
		if len(next) == 0 || j != jobOf(w, next[0]) {
			return false
		}
		next = next[1:]
	}
	return len(next) == 0
}

// replace takes in a worker's new report. As many jobs have ended as it has fewer,
// since a worker that is stopping takes no more.
func (l *jobList) replace(w *scalers.Worker, now time.Time) {
	var before, kept []job
	for _, j := range l.last.jobs {
		if j.worker == w.ID {
			before = append(before, j)
		} else {
			kept = append(kept, j)
		}
	}
	unmatched := 0
	for _, reported := range w.Jobs {
		j := jobOf(w, reported)
		unmatched += cancel(before, j.count, j.resembles)
		kept = append(kept, j)
	}
	cancel(before, unmatched, func(job) bool { return true })

	l.last.jobs = kept
	for _, j := range before {
		if j.count > 0 {
			l.ended = append(l.ended, endedJob{j, now})
		}
	}
}

// cancel takes up to n off the counts of the jobs that match, and returns how many it could not.
func cancel(jobs []job, n int, matches func(job) bool) int {
	for i := range jobs {
		if matches(jobs[i]) {
			taken := min(n, jobs[i].count)
			jobs[i].count, n = jobs[i].count-taken, n-taken
		}
	}
	return n
}

// dropDeparted ends the jobs of a worker that has left while others on its pod go on, as a connection may.
// Their end is in doubt like that of a presumed job, so only an exit that follows at once brings them up.
func (l *jobList) dropDeparted(now time.Time) {
	l.last.jobs = slices.DeleteFunc(l.last.jobs, func(j job) bool {
		if slices.Contains(l.workers, j.worker) {
			return false
		}
		j.presumed = true
		l.ended = append(l.ended, endedJob{j, now})
		return true
	})
}

func (l *jobList) takeEndedBefore(t time.Time) []endedJob {
	n := 0
	for n < len(l.ended) && l.ended[n].at.Before(t) {
		n++
	}
	taken := l.ended[:n]
	if l.ended = l.ended[n:]; len(l.ended) == 0 {
		l.ended = nil
	}
	return taken
}

// takeAll is for the end of the container. It returns the jobs that left a report too late to be trusted, too.
func (l *jobList) takeAll() report {
	last := l.last
	for _, j := range l.ended {
		last.jobs = append(last.jobs, j.job)
	}
	dead := l.dead
	if len(l.workers) > 0 {
		// A crash loop may leave several that the broker still lists.
		dead = append(dead[max(0, len(dead)-maxDead):], l.workers...)
	}
	*l = jobList{dead: dead}
	return last
}

const maxDead = 16
