package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/busyhold/busyhold/internal/status"
)

// Statuses returns what each replica says about the triggers of one ScaledObject or ScaledJob.
func (r *Release) Statuses(namespace, name string) ([]status.Trigger, error) {
	pods, err := r.readyPods()
	if err != nil {
		return nil, err
	}
	var found []status.Trigger
	for _, pod := range pods {
		body, err := r.api.core.Pods(r.Name).ProxyGet("http", pod, "8080", "/status", map[string]string{"namespace": namespace, "name": name}).DoRaw(context.Background())
		if err != nil {
			return nil, err
		}
		var report status.Report
		if err := json.Unmarshal(body, &report); err != nil {
			return nil, err
		}
		for _, trigger := range report.Triggers {
			trigger.History = nil // it would swamp a failure's message
			trigger.Replica = pod
			found = append(found, trigger)
		}
	}
	return found, nil
}

// Watching returns the replicas that KEDA has asked about a ScaledObject.
func (r *Release) Watching(namespace, name string) (pods []string) {
	r.tb.Helper()
	triggers, err := r.Statuses(namespace, name)
	must(r.tb, err)
	for _, trigger := range triggers {
		pods = append(pods, trigger.Replica)
	}
	return slices.Compact(pods)
}

// AwaitStatus waits until a replica of busyhold says something about the workload that is wanted.
func (w *Workload) AwaitStatus(what string, wanted func(status.Trigger) bool) {
	w.tb.Helper()
	w.ns.Await(what, func() error {
		triggers, err := w.scaler.Statuses(w.ns.Name, w.Name)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(triggers, wanted) {
			return nil
		}
		return fmt.Errorf("busyhold says %+v", triggers)
	})
}
