package record

import (
	"cmp"
	"time"

	"github.com/busyhold/busyhold/internal/status"
)

const (
	// causeAfter lets the target's change arrive, which comes by another watch than the pod's.
	causeAfter = time.Second
	// rolloutLingers allows for a rollout to look finished a moment before its last pod is seen to stop.
	rolloutLingers = 5 * time.Second
	// exitArrivesWithin is how long Kubernetes may take to show an exit. Until then a job that has
	// left its worker's report may have done so because the worker died.
	exitArrivesWithin = 10 * time.Second
)

// A follower remembers one pod.
type follower struct {
	pod     Pod
	gone    bool
	foundAt time.Time

	stopSeenAt time.Time
	cause      status.StopCause

	jobs jobList
	// mayHoldJob is as of when the worker last ran.
	mayHoldJob bool
	// settledExit is the time of the last exit whose jobs have been recorded.
	settledExit time.Time
}

func (f *follower) see(pod Pod, now time.Time) {
	f.seeLife(pod.Life, now)
	// A worker that has cancelled its subscription no longer shows that it prefetched.
	pod.Shutdown.Slots = cmp.Or(pod.Shutdown.Slots, f.pod.Shutdown.Slots)
	f.pod.Name, f.pod.UID, f.pod.Shutdown, f.gone = pod.Name, pod.UID, pod.Shutdown, false
	if pod.Running && !f.hasExited() {
		f.jobs.see(pod.Workers, now)
		f.mayHoldJob = pod.MayHoldJob
	}
}

func (f *follower) seeGone(in *Input) {
	life := f.pod.Life
	if last, known := in.LastSeen(f.pod.UID); known {
		life = last
	}
	// A pod that ended for good by itself was never told to stop.
	if life.Running || life.Evicted {
		life.StopAt = cmp.Or(life.StopAt, in.Now)
	}
	f.seeLife(life, in.Now)
}

func (f *follower) seeLife(life Life, now time.Time) {
	// The kubelet's last delete moves the time, so the first one seen is the true one.
	life.StopAt = cmp.Or(f.pod.StopAt, life.StopAt)
	f.pod.Life = life
	if f.isStopping() {
		f.stopSeenAt = cmp.Or(f.stopSeenAt, now)
	}
}

func (f *follower) isStopping() bool { return !f.pod.StopAt.IsZero() }

// hasExited waits for the last of a stopping pod's workers. In another pod, one that runs has been restarted.
func (f *follower) hasExited() bool {
	return f.pod.Exit.At.After(f.settledExit) && (!f.isStopping() || !f.pod.Running)
}

func (f *follower) needsCause(now time.Time) bool {
	return f.isStopping() && f.cause == "" && (f.gone || f.hasExited() || now.Sub(f.stopSeenAt) >= causeAfter)
}

// settle returns the jobs whose outcome is now known, and forgets them.
func (f *follower) settle(now time.Time) []status.StoppedJob {
	switch {
	case f.hasExited() && f.pod.Exit.Alone:
		f.settledExit = f.pod.Exit.At
		return f.settleOneOfSeveral()
	case f.hasExited():
		f.settledExit = f.pod.Exit.At
		return f.settleAll(f.pod.Exit.At, f.judgeExit())
	case f.gone:
		return f.settleAll(now, verdict{status.Unknown, "the pod vanished, and its exit was not seen"})
	}
	return f.finished(f.jobs.takeEndedBefore(now.Add(-exitArrivesWithin)))
}

// settleAll gives the verdict to the jobs that the worker had when it ended.
func (f *follower) settleAll(end time.Time, v verdict) []status.StoppedJob {
	stoppedWorking := end
	if gaveUp := v.outcome == status.Interrupted && f.pod.Exit.Code == 0; gaveUp {
		stoppedWorking = f.pod.StopAt.Add(f.pod.Shutdown.Timeout)
	}
	entries := f.finished(f.jobs.takeEndedBefore(stoppedWorking.Add(-rounding)))
	last := f.jobs.takeAll()
	if len(last.jobs) == 0 && f.mayHoldJob && v.outcome != status.Finished {
		entries = append(entries, f.entry(job{count: 1}, end, verdict{status.Unknown, "it may have held a job that it never reported"}))
	}
	f.mayHoldJob = false

	for _, j := range f.weigh(last, end, v) {
		entries = append(entries, f.entry(j.job, end, j.verdict))
	}
	return entries
}

// settleOneOfSeveral leaves the jobs as they are: a worker reports its pod, but not its container.
func (f *follower) settleOneOfSeveral() []status.StoppedJob {
	if len(f.jobs.last.jobs)+len(f.jobs.ended) == 0 {
		return nil
	}
	return []status.StoppedJob{f.entry(job{count: 1}, f.pod.Exit.At, verdict{status.Unknown, "one of the pod's workers exited, and may have held it"})}
}

// finished records jobs that left their worker's report. Those of a pod that stays are no news.
func (f *follower) finished(ended []endedJob) (entries []status.StoppedJob) {
	for _, j := range ended {
		if f.isStopping() && !j.at.Before(f.stopSeenAt) && !j.presumed {
			entries = append(entries, f.entry(j.job, j.at, verdict{status.Finished, "its worker reported again without it"}))
		}
	}
	return entries
}

func (f *follower) entry(j job, at time.Time, v verdict) status.StoppedJob {
	e := status.StoppedJob{
		At: at, Pod: f.pod.Name, Queue: j.queue, Class: j.class, Count: j.count,
		Outcome: v.outcome, Cause: cmp.Or(f.cause, status.Crash), Evidence: v.evidence,
	}
	if f.pod.Exit.OOMKilled && at.Equal(f.pod.Exit.At) {
		e.Cause = status.OOMKill
	}
	if !j.started.IsZero() {
		e.AgeSeconds = max(0, min(at.Sub(j.started), at.Sub(j.renewed))).Round(time.Second).Seconds()
	}
	return e
}
