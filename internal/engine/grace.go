package engine

import (
	"slices"
	"time"

	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/podspec"
	"github.com/busyhold/busyhold/internal/policy"
	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/internal/status/record"
	"github.com/busyhold/busyhold/internal/trigger"
)

// grace says whether the pods finish the trigger's jobs when they are told to stop, and keeps the reason for the report.
func (t *tracked) grace(state *kube.WorkloadState) policy.Grace {
	t.trust = status.Trust{}
	if t.settings.LongestJob == 0 || !t.group.hasPods() {
		return policy.Grace{}
	}
	var takes time.Duration
	for _, pod := range stayingPods(state.Pods) {
		workers := t.workersOf(pod, state)
		if len(workers) == 0 {
			t.trust = status.Trust{Basis: status.Unproven, Fix: "name the worker's container in scaleTargetRef.envSourceContainerName"}
			return policy.Grace{Fix: t.trust.Fix}
		}
		for _, worker := range workers {
			t.trust = t.workload.record.Trust(worker, t.forRecord())
			switch isBeingReplaced := state.Target.Rollout || pod.Terminating(); {
			case t.trust.Finishes():
			case isBeingReplaced:
				return policy.Grace{} // the fix may be on its way
			default:
				return policy.Grace{Fix: t.trust.Fix}
			}
			takes = max(takes, worker.Needs(t.settings.LongestJob))
		}
	}
	return policy.Grace{Covers: t.trust.Finishes(), Takes: takes}
}

// slotsBySpec is for Celery, whose heartbeats do not say how many tasks a worker runs at once. It is 0 unless every command line does.
func (t *tracked) slotsBySpec(state *kube.WorkloadState) (most int) {
	if t.settings.Source != trigger.Celery || !t.group.hasPods() {
		return 0
	}
	for _, pod := range stayingPods(state.Pods) {
		slots := 0
		for _, worker := range t.workersOf(pod, state) {
			if worker.Concurrency == 0 {
				return 0
			}
			slots += worker.Concurrency
		}
		most = max(most, slots)
	}
	return most
}

// stayingPods leaves out the terminating ones, which may be of an older spec, unless there are no others.
func stayingPods(pods []*kube.Pod) []*kube.Pod {
	if staying := slices.DeleteFunc(slices.Clone(pods), (*kube.Pod).Terminating); len(staying) > 0 {
		return staying
	}
	return pods
}

// workersOf returns the pod's containers that run the trigger's jobs, or none if that cannot be told.
// The name comes from the template, since a proxy may have been injected ahead of the worker.
func (t *tracked) workersOf(pod *kube.Pod, state *kube.WorkloadState) []podspec.Worker {
	return pod.Containers.Workers(state.Container, t.settings.Source)
}

func (t *tracked) forRecord() record.Trigger {
	return record.Trigger{ID: t.id, LongestJob: t.settings.LongestJob, Vouches: t.settings.ScaleIn == trigger.LeastBusy}
}

// timeToFinish returns the grace period of the staying pod that gives its jobs the least time, and that time.
func (t *tracked) timeToFinish(state *kube.WorkloadState) (grace, finish time.Duration, seen bool) {
	for _, pod := range state.Pods {
		for _, worker := range t.workersOf(pod, state) {
			if least := worker.TimeToFinish(); !pod.Terminating() && (!seen || least < finish) {
				grace, finish, seen = worker.Grace, least, true
			}
		}
	}
	return grace, finish, seen
}
