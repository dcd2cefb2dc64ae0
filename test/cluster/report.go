package cluster

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// report tells a failed scenario's story: one timeline, then what Kubernetes and busyhold say now.
func (w *Workload) report() string {
	var lines []string
	at := func(when time.Time, format string, args ...any) {
		if !when.IsZero() {
			lines = append(lines, when.UTC().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
		}
	}
	history := w.History()
	for _, change := range history.Replicas {
		at(change.At, "replicas: %d", change.To)
	}
	for _, pod := range history.Pods {
		at(pod.Created, "%s created", pod.Name)
		at(pod.Stopped, "%s told to stop, with %v", pod.Name, pod.Annotations)
		at(pod.Gone, "%s gone", pod.Name)
	}
	for _, attempt := range w.Attempts() {
		at(attempt.Started, "%s started %s", attempt.Pod, attempt.Job)
		at(attempt.Finished, "%s finished %s", attempt.Pod, attempt.Job)
	}
	slices.Sort(lines)

	for _, args := range [][]string{
		{"get", "pods,scaledobjects,horizontalpodautoscalers"},
		{"get", "events", "--field-selector=type=Warning"},
		{"logs", "--selector=app=" + w.Name, "--tail=3", "--prefix"},
	} {
		out, err := w.ns.TryKubectl(args...)
		if err != nil {
			out = err.Error()
		}
		lines = append(lines, out)
	}
	if w.scaler != nil {
		lines = append(lines, w.scalerReport()...)
	}
	return fmt.Sprintf("%s/%s:\n%s", w.ns.Name, w.Name, strings.Join(lines, "\n"))
}

func (w *Workload) scalerReport() []string {
	triggers, err := w.scaler.Statuses(w.ns.Name, w.Name)
	lines := []string{fmt.Sprintf("busyhold's status: %+v (error: %v)", triggers, err)}
	log, err := w.scaler.TryKubectl("logs", "--selector=app.kubernetes.io/name=busyhold", "--tail=-1")
	if err != nil {
		return append(lines, err.Error())
	}
	for line := range strings.Lines(log) {
		if strings.Contains(line, w.ns.Name) {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return lines
}
