// Package history remembers a week of a workload's pods, jobs and waits in a
// fixed amount of memory, more coarsely the older they are. It does no I/O and
// reads no clock.
package history

import (
	"slices"
	"time"

	"github.com/busyhold/busyhold/internal/status"
)

const (
	// Retention is how long a period is kept after its end.
	Retention = 7 * 24 * time.Hour

	// maxPeriods keeps the oldest to about half a day each.
	maxPeriods = 64
	// step is the length of the newest periods, in seconds.
	step = 5
	// maxSilence is how many seconds a sample holds for. After a longer silence, the time since is not covered.
	maxSilence = 15
)

// A Sample is a workload at one moment.
type Sample struct {
	Running, Waiting int
	OldestJob        status.Age
	OldestWait       time.Duration
	// Late means that a job has waited for longer than its maxWait.
	HasMaxWait, Late bool
	// Needed is the pods that the jobs call for.
	Needed int

	// SeesPods says whether the rest is known.
	SeesPods       bool
	Pods, BusyPods int
	// Asked is the pods that busyhold would have asked for in a Trial.
	Trial bool
	Asked int
}

// A History is the past of one workload, for use by one goroutine at a time. Its zero value is empty.
type History struct {
	closed []status.Period // oldest first
	// open is the newest period, which is still growing.
	open status.Period
	// seenAt is the Unix second of the last sample, or 0 if the workload has been unknown since.
	seenAt int64
	totals status.Figures
	// oldestJob is that of the last sample, and datedAt the Unix second at which it last had an upper bound.
	oldestJob status.Age
	datedAt   int64
}

// Add takes a sample to stand for the time since the last one.
func (h *History) Add(now time.Time, s Sample) {
	second, from := now.Unix(), h.seenAt
	followsGap := from == 0 || second-from > maxSilence
	if followsGap {
		from = second
	}
	if followsGap || !s.OldestJob.Unbounded {
		h.datedAt = second
	}
	h.seenAt, h.oldestJob = second, s.OldestJob
	// A job that began before busyhold looked and ends at once says as little as one that it never saw.
	if s.OldestJob.Unbounded && second-h.datedAt <= maxSilence {
		s.OldestJob = status.Age{}
	}
	// A clock that was set back must not cover the same time again.
	from = max(from, h.open.To)
	h.record(from, max(from, second), s.over(max(0, second-from)))
}

// AddUnknown says that the workload's counts are not known, which leaves a gap.
func (h *History) AddUnknown() { h.seenAt = 0 }

// AddStopped counts jobs on pods that stopped, in a gap too.
func (h *History) AddStopped(now time.Time, job status.StoppedJob) {
	at := h.open.To
	if h.seenAt == 0 || now.Unix()-at > maxSilence {
		at = max(at, now.Unix())
	}
	var f status.Figures
	*f.Counter(job.Outcome, job.Cause) = int64(job.Count)
	// A stopping worker may send no reports, so the samples can lack most of the job.
	if !job.Age.Unbounded || job.Age.AtLeastSeconds > maxSilence {
		f.LongestJob = job.Age
	}
	h.record(at, at, f)
}

func (h *History) record(from, to int64, f status.Figures) {
	followsGap, isFull := from > h.open.To, h.open.To-h.open.From >= step
	if followsGap || (isFull && to > from) {
		h.begin(status.Period{From: from})
	}
	h.open.To = to
	add(&h.open.Figures, &f)
	add(&h.totals, &f)
}

// begin makes p the open period.
func (h *History) begin(p status.Period) {
	if h.open.To != 0 {
		h.archive()
	}
	h.open = p
}

func (s Sample) over(seconds int64) status.Figures {
	f := status.Figures{Covered: seconds, RunningJobs: int64(s.Running) * seconds, WaitingJobs: int64(s.Waiting) * seconds}
	f.LongestJob, f.LongestWait = s.OldestJob, int64(s.OldestWait.Seconds())
	if s.HasMaxWait {
		f.WithMaxWait = seconds
	}
	if s.Late {
		f.Late, f.MostNeeded = seconds, int64(s.Needed)
	}
	if !s.SeesPods {
		return f
	}
	f.PodsSeen, f.Pods, f.BusyPods, f.MostPods = seconds, int64(s.Pods)*seconds, int64(s.BusyPods)*seconds, int64(s.Pods)
	if s.Trial {
		f.Trial, f.TrialPods, f.AskedPods = seconds, f.Pods, int64(s.Asked)*seconds
	}
	return f
}

// Periods returns those that have ended within [Retention], oldest first.
func (h *History) Periods(now time.Time) []status.Period {
	return Since(slices.Concat(h.closed, []status.Period{h.open}), now.Add(-Retention))
}

// LongestJob returns the longest of the jobs in [History.Periods].
func (h *History) LongestJob(now time.Time) status.Age { return Total(h.Periods(now)).LongestJob }

// OldestRunning returns the age of the oldest job in the last sample.
func (h *History) OldestRunning() status.Age { return h.oldestJob }

// Totals returns the figures of all time, which never fall.
func (h *History) Totals() status.Figures { return h.totals }

// End returns when the newest period ends.
func (h *History) End() time.Time { return time.Unix(h.open.To, 0) }
