package podspec

import (
	"fmt"
	"time"
)

// RequeueTime is what Sidekiq needs to push unfinished jobs back to Redis.
const RequeueTime = 5 * time.Second

// AutoscalerGrace is the most grace that cluster-autoscaler gives by default.
const AutoscalerGrace = 10 * time.Minute

// Shortfall says what to change for any job of that length to finish after the
// pod is told to stop, or is empty if it will. What the spec does not show is not assumed.
//
// hasTimeout means that the worker, like Sidekiq, gives up on its jobs after a time of its own.
func (w Worker) Shortfall(longestJob time.Duration, hasTimeout bool) string {
	hasTimeout = hasTimeout && w.System != Celery
	needed := w.TakesJobsFor + longestJob
	if hasTimeout {
		needed += RequeueTime
	}

	switch {
	case w.Grace < needed:
		return fmt.Sprintf("set terminationGracePeriodSeconds to %.0f or more", needed.Seconds())
	case w.mayTakeJobsLonger:
		return fmt.Sprintf("replace the preStop hook of container %s, which runs for an unknown time, with a sleep or busyhold drain", w.Name)
	case w.Drains && w.sidekiqWaits() >= longestJob:
		return ""
	case w.Drains:
		return fmt.Sprintf("give busyhold drain --timeout %.0f", longestJob.Seconds())
	case w.BehindShell:
		return fmt.Sprintf("start the worker in container %s with exec, so that SIGTERM reaches it", w.Name)
	case w.Celery.Abrupt != nil:
		return fmt.Sprintf("%s in container %s", w.Celery.Abrupt.Fix, w.Name)
	case hasTimeout && w.sidekiqWaits() < longestJob:
		return fmt.Sprintf("put -t %.0f on Sidekiq's command line in container %s", longestJob.Seconds(), w.Name)
	}
	return ""
}

// sidekiqWaits is the time that Sidekiq is sure to give its last job. The default -t does not count: its config file may set less.
func (w Worker) sidekiqWaits() time.Duration {
	if w.TimeoutGiven {
		return w.DrainTime + w.Timeout
	}
	return w.DrainTime
}
