// Package podspec reads from a pod's spec which containers run jobs, and how long they get to finish them.
package podspec

import (
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/busyhold/busyhold/internal/trigger"
)

const defaultSidekiqTimeout = 25 * time.Second

// A Worker is a container that runs jobs.
type Worker struct {
	Name string
	// Grace is the time between the order to stop and SIGKILL.
	Grace time.Duration
	// BehindShell means that `sh -c` starts it, and may not pass SIGTERM on.
	BehindShell bool

	IsSidekiq bool
	// Timeout is sidekiq -t, or its default unless TimeoutGiven.
	// TimeoutUnknown means that -t has a value which the manifest does not show.
	Timeout                      time.Duration
	TimeoutGiven, TimeoutUnknown bool
	// Concurrency is sidekiq -c, or 0.
	Concurrency int
	// Queues are those of sidekiq -q that the manifest spells out.
	Queues []string

	// HasPreStop is set for any preStop hook, and Drains for `busyhold drain`.
	HasPreStop, Drains bool
	// PreStopTime is the longest that the hook runs, or 0 if that is not known.
	PreStopTime time.Duration
}

// Workers returns the containers that visibly run Sidekiq, or else the usual
// one. onSidekiq says whether that one runs Sidekiq.
func Workers(spec *corev1.PodSpec, usual *corev1.Container, onSidekiq bool) []Worker {
	grace := seconds(ptr.Deref(spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds))
	var workers []Worker
	for _, c := range spec.Containers {
		if _, ok := commandOf(c).sidekiqArgs(); ok {
			workers = append(workers, newWorker(c, grace, true))
		}
	}
	if len(workers) > 0 {
		return workers
	}
	return []Worker{newWorker(*usual, grace, onSidekiq)}
}

func commandOf(c corev1.Container) command {
	return parseCommand(slices.Concat(c.Command, c.Args), c.Env)
}

func newWorker(c corev1.Container, grace time.Duration, sidekiq bool) Worker {
	cmd := commandOf(c)
	w := Worker{Name: c.Name, Grace: grace, BehindShell: cmd.behindShell(), IsSidekiq: sidekiq, Timeout: defaultSidekiqTimeout}

	args, visible := cmd.sidekiqArgs()
	if entrypointIsSidekiq := sidekiq && len(c.Command) == 0; entrypointIsSidekiq && !visible {
		args = cmd.words
	}
	if text, ok := option(args, "-t", "--timeout"); ok {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			w.Timeout, w.TimeoutGiven = seconds(n), true
		} else {
			w.TimeoutUnknown = true
		}
	}
	text, _ := option(args, "-c", "--concurrency")
	w.Concurrency, _ = strconv.Atoi(text)
	for _, text := range options(args, "-q", "--queue") {
		name, _, _ := strings.Cut(text, ",") // a weight may follow the name
		spelledOut := name != "" && !strings.ContainsAny(text, "$`")
		if spelledOut && !slices.Contains(w.Queues, name) {
			w.Queues = append(w.Queues, name)
		}
	}

	if c.Lifecycle != nil && c.Lifecycle.PreStop != nil {
		w.readHook(c.Lifecycle.PreStop, c.Env)
	}
	return w
}

func (w *Worker) readHook(hook *corev1.LifecycleHandler, env []corev1.EnvVar) {
	w.HasPreStop = true
	if hook.Sleep != nil {
		w.PreStopTime = seconds(hook.Sleep.Seconds)
	}
	if hook.Exec == nil {
		return
	}
	cmd := parseCommand(hook.Exec.Command, env)
	if args, _ := cmd.argsOf("busyhold"); slices.Contains(args, "drain") {
		text, _ := option(args, "", "--timeout")
		w.Drains = true
		w.PreStopTime, _ = trigger.ParseDuration(text)
	} else if args, _ := cmd.argsOf("sleep"); len(args) > 0 {
		w.PreStopTime, _ = trigger.ParseDuration(args[0])
	}
}

// seconds caps a number from a manifest, so that sums of durations cannot overflow.
func seconds(n int64) time.Duration { return time.Duration(min(n, 1<<31)) * time.Second }

// TimeToFinish is the longest that a running job has once its pod is told to stop.
func (w Worker) TimeToFinish() time.Duration {
	hookIsUnbounded := w.HasPreStop && w.PreStopTime <= 0
	if !w.IsSidekiq || !w.TimeoutGiven || hookIsUnbounded {
		return w.Grace
	}
	return min(w.Grace, w.PreStopTime+w.Timeout)
}
