package engine

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/busyhold/busyhold/internal/guard"
	"github.com/busyhold/busyhold/internal/jobsystem"
	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/policy"
	"github.com/busyhold/busyhold/internal/record"
	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/scalers"
)

// followPods records what became of the jobs on pods that have stopped.
func (w *workload) followPods(triggers []*tracked, state *kube.WorkloadState, now time.Time) {
	if state.Err != nil || len(triggers) == 0 {
		return
	}
	in := record.Input{
		Now: now, Pods: make([]record.Pod, len(state.Pods)), LastSeen: w.cluster.LastSeen,
		Replicas: state.Target.Replicas, Template: state.Template, Rollout: state.Target.Rollout,
	}
	// A plan has no pods while every trigger fails.
	statuses := w.plan(triggers[0].group).pods
	for i, pod := range state.Pods {
		p := &in.Pods[i]
		*p = record.Pod{Name: pod.Name, UID: string(pod.UID), Life: pod.Life}
		if len(statuses) == len(state.Pods) {
			p.Workers = statuses[i].Workers
			p.MayHoldJob = statuses[i].Load.State == policy.Unsure || statuses[i].Load.State == policy.Silent
		}
		p.Shutdown = triggers[0].shutdownOf(pod, p.Workers)
	}

	for _, job := range w.record.Update(in) {
		w.past.addStopped(now, job)
		if job.Outcome == status.Interrupted {
			w.announceInterruption(job, state.Object)
		}
	}
}

// shutdownOf says what the pod's worker does about the trigger's jobs when it is told to stop.
func (t *tracked) shutdownOf(pod *kube.Pod, workers []*scalers.Worker) (s record.Shutdown) {
	if t.invalid != nil || len(pod.Workers) == 0 {
		return s
	}
	system, spec := jobsystem.Builtin.Lookup(t.settings.Source), &pod.Workers[0]
	// For a worker of the user's own, setting longestJob says that it waits.
	s.Finishes = (system.WaitsForJobs || t.settings.LongestJob > 0) && spec.Celery.Abrupt == nil
	if system.HasShutdownTimeout {
		s.Timeout, s.TimeoutMayBeLater = spec.PreStopTime+spec.Timeout, !spec.TimeoutGiven || spec.PreStopUnbounded
	}
	if slices.ContainsFunc(workers, func(w *scalers.Worker) bool { return w.Prefetches }) {
		s.Slots = int(math.Ceil(t.settings.JobsPerPod))
	}
	return s
}

func (w *workload) announceInterruption(job status.StoppedJob, object *kube.ScaledObject) {
	message := fmt.Sprintf("%s, by %s: %s.", job.InWords(), job.Cause.InWords(), job.Evidence)
	w.engine.Log.Warn("a job was interrupted", "namespace", w.namespace, "name", w.name, "pod", job.Pod, "queue", job.Queue,
		"class", job.Class, "jobs", job.Count, "ageSeconds", job.AgeSeconds, "cause", job.Cause)
	w.engine.Guard.Record(object, guard.Event{Reason: "JobInterrupted", Message: message, Warning: true})
}

// addStopped counts the job, and keeps its entry.
func (p *past) addStopped(now time.Time, job status.StoppedJob) {
	p.AddStopped(now, job)
	if len(p.stopped) == p.maxStopped {
		p.dropEntry()
	}
	p.stopped = append(p.stopped, job)
}

// dropEntry drops the oldest of those with the best outcome.
func (p *past) dropEntry() {
	matters := func(j status.StoppedJob) int { return slices.Index(status.Outcomes(), j.Outcome) }
	least := slices.MinFunc(p.stopped, func(a, b status.StoppedJob) int { return cmp.Compare(matters(a), matters(b)) })
	i := slices.Index(p.stopped, least)
	p.stopped = slices.Delete(p.stopped, i, i+1)
}
