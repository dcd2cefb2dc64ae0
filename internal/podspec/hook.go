package podspec

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/busyhold/busyhold/internal/trigger"
)

// readHook adds up the hook's waits. Its other commands are taken to be quick.
func (w *Worker) readHook(hook *corev1.LifecycleHandler, env []corev1.EnvVar) {
	w.HasPreStop = true
	if hook.Sleep != nil {
		w.PreStopTime = seconds(hook.Sleep.Seconds)
	}
	if hook.Exec == nil {
		return
	}
	var total time.Duration
	bounded := true
	for _, c := range parseCommand(hook.Exec.Command, env).calls {
		var limit string
		if args, _ := c.argsOf("busyhold"); slices.Contains(args, "drain") {
			w.Drains = true
			limit, _ = option(args, "", "--timeout")
		} else if args, _ := c.argsOf("sleep"); len(args) > 0 {
			limit = args[0]
		} else {
			continue
		}
		wait, err := trigger.ParseDuration(limit)
		bounded = bounded && err == nil && !c.inLoop
		total = min(total+min(wait, longestTime), longestTime)
	}
	if bounded {
		w.PreStopTime = total
	}
}
