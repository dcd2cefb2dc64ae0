package kube

import (
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/busyhold/busyhold/internal/podspec"
	"github.com/busyhold/busyhold/internal/record"
)

// lifeOf looks only at the workers' containers: a sidecar's exit ends no job.
func lifeOf(pod *corev1.Pod, workers []podspec.Worker) (life record.Life) {
	if deadline := pod.DeletionTimestamp; deadline != nil {
		life.StopAt = deadline.Time
		if grace := pod.DeletionGracePeriodSeconds; grace != nil {
			life.StopAt = deadline.Add(-time.Duration(*grace) * time.Second)
		}
	}
	life.Evicted = slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue
	})
	var running []string
	var exited string
	for _, c := range pod.Status.ContainerStatuses {
		if !slices.ContainsFunc(workers, func(w podspec.Worker) bool { return w.Name == c.Name }) {
			continue
		}
		if c.State.Running != nil {
			running = append(running, c.Name)
		}
		for _, end := range [...]*corev1.ContainerStateTerminated{c.LastTerminationState.Terminated, c.State.Terminated} {
			if end != nil && end.FinishedAt.After(life.Exit.At) {
				exited = c.Name
				life.Exit = record.Exit{At: end.FinishedAt.Time, Code: int(end.ExitCode), OOMKilled: end.Reason == "OOMKilled"}
			}
		}
	}
	life.Running = len(running) > 0
	life.Exit.Alone = exited != "" && slices.ContainsFunc(running, func(name string) bool { return name != exited })
	return life
}

// rememberEndFor is far longer than a workload with pods goes between two decisions.
const rememberEndFor = time.Minute

// endings hold the last state of pods that are on their way out. A pod is
// deleted just after its exit, so that the exit is rarely there to be listed.
type endings struct {
	mu    sync.Mutex
	byUID map[string]ending
}

type ending struct {
	life   record.Life
	seenAt time.Time
}

// trim is [trimPod] for a feed, which passes it every version of every pod.
func (e *endings) trim(full *corev1.Pod) *Pod {
	p := trimPod(full)
	if !p.finished && !p.Terminating() {
		return p
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.byUID == nil {
		e.byUID = map[string]ending{}
	}
	now := time.Now()
	maps.DeleteFunc(e.byUID, func(_ string, old ending) bool { return now.Sub(old.seenAt) > rememberEndFor })
	e.byUID[string(p.UID)] = ending{p.Life, now}
	return p
}

// LastSeen returns the last state of a pod that has lately gone.
func (w *Workload) LastSeen(uid string) (record.Life, bool) {
	e := &w.endings
	e.mu.Lock()
	defer e.mu.Unlock()
	last, known := e.byUID[uid]
	return last.life, known
}
