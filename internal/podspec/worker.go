// Package podspec reads from a pod's spec which containers run jobs, how they
// are set up, and how long they get to finish their jobs.
package podspec

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/busyhold/busyhold/internal/trigger"
)

// A Worker is a container that runs jobs. What its spec does not show is zero:
// a config file or the image may still set it.
type Worker struct {
	Name string
	// System is the job system that it runs, if busyhold has a source for that.
	// Visible means that its command names it. Otherwise it is the one that the caller assumed.
	System  trigger.SystemName
	Visible bool
	// Other names what it runs in place of such a system, such as "RQ" or "celery beat".
	Other string

	// Concurrency is the most jobs that it runs at once.
	Concurrency int
	// Queues are those that its command spells out. QueuesUnknown means that a variable hides others.
	Queues        []string
	QueuesUnknown bool
	Celery        CeleryOptions

	// Grace is the time between the order to stop and SIGKILL.
	Grace time.Duration
	// BehindShell means that `sh -c` starts it, and may not pass SIGTERM on.
	BehindShell bool
	// Timeout is sidekiq -t, or its default unless TimeoutGiven.
	// TimeoutUnknown means that -t has a value which the manifest does not show.
	Timeout                      time.Duration
	TimeoutGiven, TimeoutUnknown bool
	// HasPreStop is set for any preStop hook, and Drains for `busyhold drain`.
	HasPreStop, Drains bool
	// PreStopTime is the sum of the waits that the hook shows. PreStopUnbounded means that it may run longer.
	PreStopTime      time.Duration
	PreStopUnbounded bool
	// TakesJobsFor is the part of PreStopTime before any drain, in which the worker still starts jobs.
	TakesJobsFor      time.Duration
	mayTakeJobsLonger bool
	// DrainTime is how long the drain waits for a job: Grace if it has no --timeout, and 0 if that cannot be read.
	DrainTime time.Duration
}

// A commandLine is how the workers of one job system are started. Each has a file of its own.
type commandLine struct {
	system trigger.SystemName
	// programs are the names that it is started by.
	programs []string
	// isWorker tells from their arguments whether they run jobs.
	isWorker func(args []string) bool
	// read fills in what those arguments say.
	read func(w *Worker, args []string, cmd command)
}

var commandLines = []commandLine{sidekiqCommandLine, celeryCommandLine}

// Workers returns the containers that visibly run a worker of a known system. If
// none does, it returns the usual one, and takes that to run the assumed system, which may be empty.
func Workers(spec *corev1.PodSpec, usual *corev1.Container, assumed trigger.SystemName) []Worker {
	var workers []Worker
	for _, c := range spec.Containers {
		if w := newWorker(spec, c, ""); w.Visible {
			workers = append(workers, w)
		}
	}
	if len(workers) > 0 {
		return workers
	}
	return []Worker{newWorker(spec, *usual, assumed)}
}

func newWorker(spec *corev1.PodSpec, c corev1.Container, assumed trigger.SystemName) Worker {
	cmd := parseCommand(slices.Concat(c.Command, c.Args), c.Env)
	grace := ptr.Deref(spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	w := Worker{Name: c.Name, Grace: seconds(grace), BehindShell: cmd.behindShell}
	if c.Lifecycle != nil && c.Lifecycle.PreStop != nil {
		w.readHook(c.Lifecycle.PreStop, c.Env)
	}

	if line, args, found := findWorker(cmd); found {
		w.System, w.Visible = line.system, true
		line.read(&w, args, cmd)
		return w
	}
	if w.Other = otherProgram(cmd); w.Other != "" {
		return w
	}
	var args []string
	if startsEntrypoint := len(c.Command) == 0 && len(cmd.calls) == 1; startsEntrypoint {
		args = cmd.calls[0].words
	}
	for _, line := range commandLines {
		if line.system == assumed {
			w.System = assumed
			line.read(&w, args, cmd)
		}
	}
	return w
}

// findWorker looks from the end, since a script starts its worker last.
func findWorker(cmd command) (commandLine, []string, bool) {
	for _, c := range slices.Backward(cmd.calls) {
		if otherSystem(c) != "" {
			continue
		}
		for _, line := range commandLines {
			if args, found := c.argsOf(line.programs...); found && line.isWorker(args) {
				return line, args, true
			}
		}
	}
	return commandLine{}, nil, false
}

func (w *Worker) addQueue(name string) {
	switch {
	case !isSpelledOut(name):
		w.QueuesUnknown = true
	case name != "" && !slices.Contains(w.Queues, name):
		w.Queues = append(w.Queues, name)
	}
}

// longestTime caps the times in a manifest, so that their sums cannot overflow.
const longestTime = 1 << 31 * time.Second

func seconds(n int64) time.Duration {
	return time.Duration(min(n, int64(longestTime/time.Second))) * time.Second
}

// TimeToFinish is the longest that a running job has once its pod is told to stop.
func (w Worker) TimeToFinish() time.Duration { return w.timeToFinish(w.TimeoutGiven) }

// LikelyTimeToFinish takes a timeout that the spec does not show to be the default.
// hasTimeout is as for [Worker.Shortfall].
func (w Worker) LikelyTimeToFinish(hasTimeout bool) time.Duration {
	return w.timeToFinish(hasTimeout && w.System != Celery)
}

func (w Worker) timeToFinish(timesOut bool) time.Duration {
	if !timesOut || w.PreStopUnbounded {
		return w.Grace
	}
	return min(w.Grace, w.PreStopTime+w.Timeout)
}
