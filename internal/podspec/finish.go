package podspec

import (
	"fmt"
	"time"
)

// RequeueTime is what Sidekiq needs to push unfinished jobs back to Redis.
const RequeueTime = 5 * time.Second

// Shortfall says what to change for any job of that length to finish after the
// pod is told to stop, or is empty if it will. What the spec does not show is not assumed.
//
// hasTimeout means that the worker, like Sidekiq, gives up on its jobs after a time of its own.
func (w Worker) Shortfall(longestJob time.Duration, hasTimeout bool) string {
	needed := longestJob
	if hasTimeout {
		needed += RequeueTime
	}
	// A worker goes on taking jobs while its preStop hook runs, unless that drains it.
	if !w.Drains {
		needed += w.PreStopTime
	}
	drainsInTime := w.Drains && (w.PreStopTime == 0 || w.PreStopTime+w.Timeout >= longestJob)

	switch {
	case w.Grace < needed:
		return fmt.Sprintf("set terminationGracePeriodSeconds to %.0f or more", needed.Seconds())
	case drainsInTime:
		return ""
	case w.Drains:
		return fmt.Sprintf("give busyhold drain --timeout %.0f", longestJob.Seconds())
	case w.BehindShell:
		return fmt.Sprintf("start the worker in container %s with exec, so that SIGTERM reaches it", w.Name)
	case w.HasPreStop && w.PreStopTime == 0:
		return fmt.Sprintf("replace the preStop hook of container %s, which runs for an unknown time, with a sleep or busyhold drain", w.Name)
	case hasTimeout && (!w.TimeoutGiven || w.Timeout < longestJob):
		return fmt.Sprintf("put -t %.0f on Sidekiq's command line in container %s", longestJob.Seconds(), w.Name)
	}
	return ""
}
