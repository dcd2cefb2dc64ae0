package record

import (
	"fmt"
	"time"

	"github.com/busyhold/busyhold/internal/prose"
	"github.com/busyhold/busyhold/internal/status"
)

const (
	// rounding allows for Kubernetes's times being whole seconds.
	rounding = time.Second
	// exitTakes is how long a worker that has given up on its jobs may need to exit.
	exitTakes = 5 * time.Second
	// reportLasts is longer than any worker leaves between two reports.
	reportLasts = 15 * time.Second

	// The exit codes of a process that a signal ended.
	killed, terminated = 128 + 9, 128 + 15
)

// A verdict is an outcome, and how it is known or why it is not.
type verdict struct {
	outcome  status.Outcome
	evidence string
}

// judgeExit says what the container's exit means for a job that was running shortly before.
func (f *follower) judgeExit() verdict {
	exit := f.pod.Exit
	waited := exit.At.Sub(f.pod.StopAt)
	switch {
	case exit.OOMKilled:
		return verdict{status.Interrupted, "the container ran out of memory"}
	case exit.Code == killed:
		return verdict{status.Interrupted, "the container was killed"}
	case exit.Code == terminated && f.isStopping() && waited > 2*rounding:
		// Java exits with this code after a shutdown hook that did finish the jobs.
		return verdict{status.Unknown, "the worker ended by SIGTERM, but not at once"}
	case exit.Code != 0:
		return verdict{status.Interrupted, fmt.Sprintf("the worker exited with code %d", exit.Code)}
	}
	return f.judgeCleanExit(waited)
}

func (f *follower) judgeCleanExit(waited time.Duration) verdict {
	s := f.pod.Shutdown
	switch {
	case !s.Finishes:
		return verdict{status.Unknown, "the worker exited cleanly, but is not known to wait for its jobs"}
	case s.Timeout == 0:
		return verdict{status.Finished, "the worker waits for its jobs, and exited cleanly"}
	case !f.isStopping():
		return verdict{status.Unknown, "the worker exited cleanly, after a wait of unknown length"}
	case waited < s.Timeout-rounding:
		return verdict{status.Finished, "the worker exited before its timeout"}
	case s.TimeoutMayBeLater && waited > s.Timeout+exitTakes:
		return verdict{status.Unknown, "the worker exited cleanly, and the pod's spec does not show its timeout"}
	}
	return verdict{status.Interrupted, "the worker gave up at its timeout of " + prose.Span(s.Timeout)}
}

type judgedJob struct {
	job
	verdict
}

// weigh gives each job the verdict, as far as the last report can bear it.
func (f *follower) weigh(last report, end time.Time, v verdict) (judged []judgedJob) {
	slots, anyInterrupted := f.pod.Shutdown.Slots, false
	for _, j := range last.jobs {
		if f.pod.Shutdown.Slots > 0 {
			j.count = min(j.count, slots)
			slots -= j.count
		}
		switch {
		case j.count == 0, j.presumed && v.outcome == status.Finished:
		case v.outcome != status.Interrupted:
			judged = append(judged, judgedJob{j, v})
		case j.presumed:
			judged = append(judged, judgedJob{j, verdict{status.Unknown, v.evidence + ", and may have held it"}})
		case !j.signedOff && end.Sub(last.at) > reportLasts:
			judged = append(judged, judgedJob{j, verdict{status.Unknown, v.evidence + ", long after its last report"}})
		case j.signedOff && end.Sub(f.pod.StopAt) > 2*rounding:
			judged = append(judged, splitSignedOff(j, v, anyInterrupted)...)
			anyInterrupted = true
		default:
			judged = append(judged, judgedJob{j, v})
		}
	}
	return judged
}

// splitSignedOff is for a worker that went on without reporting. Had all of its jobs
// finished it would have exited, so one was interrupted. Of the others nothing is known.
func splitSignedOff(j job, v verdict, anyInterrupted bool) (judged []judgedJob) {
	if !anyInterrupted {
		one := j
		one.count, j.count = 1, j.count-1
		judged = append(judged, judgedJob{one, v})
	}
	if j.count > 0 {
		judged = append(judged, judgedJob{j, verdict{status.Unknown, v.evidence + ", and a stopping worker does not say which jobs have ended"}})
	}
	return judged
}
