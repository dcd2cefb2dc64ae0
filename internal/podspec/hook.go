package podspec

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/busyhold/busyhold/internal/trigger"
)

// quickPrograms end at once. Any other program in a hook may wait for any time.
var quickPrograms = []string{
	":", "[", "cat", "cd", "date", "echo", "exit", "export", "kill", "killall", "mkdir", "pgrep", "pidof", "pkill",
	"printf", "rm", "set", "test", "touch", "true",
}

func (w *Worker) readHook(hook *corev1.LifecycleHandler, env []corev1.EnvVar) {
	w.HasPreStop = true
	var calls []call
	if hook.Exec != nil {
		calls = parseCommand(hook.Exec.Command, env).calls
	}
	if hook.Sleep != nil {
		w.PreStopTime = seconds(hook.Sleep.Seconds)
	} else if len(calls) == 0 {
		w.PreStopUnbounded = true
	}
	w.TakesJobsFor, w.mayTakeJobsLonger = w.PreStopTime, w.PreStopUnbounded

	for _, c := range calls {
		wait, bounded := c.duration()
		w.PreStopTime = min(w.PreStopTime+wait, longestTime)
		w.PreStopUnbounded = w.PreStopUnbounded || !bounded
		if timeout, drains := c.drainTimeout(); drains {
			w.Drains, w.DrainTime = true, w.drainTime(timeout)
		}
		if !w.Drains {
			w.TakesJobsFor, w.mayTakeJobsLonger = w.PreStopTime, w.PreStopUnbounded
		}
	}
}

// duration returns the wait that a hook's call shows, and whether it is sure to take no longer.
func (c call) duration() (wait time.Duration, bounded bool) {
	if c.inLoop {
		return 0, false
	}
	if timeout, drains := c.drainTimeout(); drains {
		wait, _ = readTime(timeout)
		return wait, wait > 0
	}
	if args, _ := c.argsOf("sleep"); len(args) == 1 {
		return readTime(args[0])
	}
	return 0, len(c.words) == 0 || slices.Contains(quickPrograms, programName(c.words[0]))
}

// drainTimeout returns the --timeout of `busyhold drain` as written. Its default, 0, is no limit.
func (c call) drainTimeout() (timeout string, drains bool) {
	args, _ := c.argsOf("busyhold")
	if timeout, given := option(args, "", "--timeout"); given {
		return timeout, slices.Contains(args, "drain")
	}
	return "0", slices.Contains(args, "drain")
}

func (w *Worker) drainTime(timeout string) time.Duration {
	wait, readable := readTime(timeout)
	if readable && wait == 0 {
		return w.Grace
	}
	return wait
}

func readTime(text string) (time.Duration, bool) {
	d, ok := trigger.ParseDuration(text)
	return min(d, longestTime), ok
}
