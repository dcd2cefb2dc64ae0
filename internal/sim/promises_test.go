package sim

import (
	"fmt"
	"math"
	"slices"

	"github.com/busyhold/busyhold/internal/trigger"
)

// The promises are judged by what truly happens, not by what the broker reports.
type promise string

const (
	workKeepsActive   promise = "running work keeps the workload active"
	busyPodsAreSpared promise = "scale-in spares busy pods"
	unknownIsNotZero  promise = "unknown is never zero"
	cautionAddsNoPods promise = "caution never adds pods"
	finishedMeansGone promise = "finished means gone"
	longJobsPinNodes  promise = "a long job pins its node"
	writesSettle      promise = "marks are written only on change"
)

// mostRewrites takes a pod through idle, busy, pinned and overdue.
const mostRewrites = 4

// lateness is how old any news may be by the time that it is acted on.
func (s *scenario) lateness() int { return s.reportEvery() + quorumEvery + memory }

// soon is how long after the last job, restart or outage a trigger may stay active.
func (s *scenario) soon() int { return 2*max(10, s.reportEvery()) + 1 }

type breach struct {
	promise promise
	detail  string
}

func (b *breach) String() string {
	return fmt.Sprintf("broke the promise that %s: %s", b.promise, b.detail)
}

func (w *world) breach(p promise, format string, args ...any) {
	if w.broken == nil {
		w.broken = &breach{p, fmt.Sprintf("at %ds, ", w.now) + fmt.Sprintf(format, args...)}
	}
}

// checkVictim judges a pod that is being scaled away.
//
// One race is allowed: the pod changed after the reading that lowered the
// count. Either it took its job after the broker's counts were true, or it
// stopped being Ready after busyhold's view of it was. A rollout is no
// scale-in, and what it removes is not judged.
func (w *world) checkVictim(p *pod, readAt int) {
	if p.worker == nil {
		return
	}
	w.interrupted += len(p.worker.jobs)
	if w.KEDAsOwn || w.NoKubernetes || w.graceCoversJobs() || w.Settings.ScaleIn == trigger.LeastBusy || (p.wellAt > 0 && p.sickAt >= w.now-w.ActLag-w.ViewLag+1) {
		return
	}
	for _, j := range p.worker.jobs {
		if j.startedAt <= readAt && !w.overdue(p.worker, j) {
			w.breach(busyPodsAreSpared, "%s was removed with a job begun at %ds, on the reading of %ds", p.name, j.startedAt, readAt)
		}
	}
}

// graceCoversJobs reports whether longestJob lets busy pods go.
func (s *scenario) graceCoversJobs() bool {
	seesPods := !s.NoKubernetes && !s.PodsNotFound
	return seesPods && s.Settings.ScaleIn == trigger.Auto && s.Settings.LongestJob > 0 && s.Grace >= seconds(s.Settings.LongestJob)
}

// checkEviction judges a pod that a node autoscaler was free to evict. Only
// Sidekiq can date a job among others, and busyhold needs an untroubled time to do so.
func (w *world) checkEviction(p *pod) {
	const longJob = 30
	knownBy := longJob + w.lateness() + w.reportEvery() + w.PatchLag
	seesJobs := !w.NoKubernetes && !w.PodsNotFound && w.Tracing != byNothing && (w.Broker == sidekiq || w.Slots == 1)
	if p.worker == nil || !seesJobs || w.now-w.troubledAt < knownBy || w.graceCoversJobs() || w.Settings.ProtectNodes == trigger.PinNever {
		return
	}
	for _, j := range p.worker.jobs {
		mayBeUnheard := slices.ContainsFunc(p.worker.jobs, func(j job) bool { return j.mute })
		if w.now-j.startedAt > knownBy && !w.overdue(p.worker, j) && !mayBeUnheard {
			w.breach(longJobsPinNodes, "%s was evicted with a job begun at %ds", p.name, j.startedAt)
		}
	}
}

// overdue reports whether protectUntil excuses the loss of a job. RabbitMQ and Celery can tell
// only how long a pod has held jobs, and a silent worker only how long it has been silent.
func (w *world) overdue(k *worker, j job) bool {
	until, since := seconds(w.Settings.ProtectUntil), j.startedAt
	if k.reportedAt > long {
		since = min(since, k.reportedAt)
	}
	if w.Broker != sidekiq {
		since = min(since, k.emptyAt)
	}
	return until > 0 && w.now-since > until
}

// checkActivity judges every decision of every replica.
func (w *world) checkActivity(answers []reading) {
	for _, r := range answers {
		if w.finished() && (r.Active || r.Value > w.Settings.ActivationJobs) {
			w.breach(finishedMeansGone, "with nothing happening since %ds, it %s", w.stirredAt, r.Summary())
		}
	}
	if slices.ContainsFunc(answers, func(r reading) bool { return r.Active }) || w.cluster.replicas == 0 {
		return
	}
	for _, p := range w.cluster.pods {
		if !p.live() || p.worker == nil {
			continue
		}
		for _, j := range p.worker.jobs {
			r := &answers[j.queue]
			if j.startedAt > r.trueAt || w.overdue(p.worker, j) {
				continue
			}
			broken := workKeepsActive
			if w.now-w.recoveredAt <= w.reportEvery() {
				broken = unknownIsNotZero
			}
			w.breach(broken, "%s has a job begun at %ds, but it %s", p.name, j.startedAt, r.Summary())
		}
	}
}

func (w *world) finished() bool {
	running := w.broker.queues[0].running + w.broker.queues[1].running
	return running == 0 && !w.backlogWakes() && w.now > w.stirredAt+w.soon()
}

// checkValue holds what the HPA is told to the pods that there are, or that
// real jobs call for. Out of Kubernetes's sight, there may be as many as were ever asked for.
func (w *world) checkValue(r *reading) {
	if w.KEDAsOwn {
		return
	}
	pods := max(1, r.target.Replicas)
	if w.NoKubernetes {
		pods = max(1, r.scaler.mostWorkers)
	} else if w.during(apiAway) {
		pods = max(pods, r.scaler.mostNeeded)
	}
	if wanted := w.podsFor(r.Value); wanted > pods {
		// Behind full pods, the waiting jobs call for pods of their own, and for enough to move the HPA.
		jobs := w.recentJobs(r)
		behindFullPods := r.Waiting > 0 && wanted <= pods+pods/10+1+w.podsForJobs(r.Waiting)
		if wanted > w.podsForJobs(jobs) && !behindFullPods {
			w.breach(cautionAddsNoPods, "with %d pods and at most %d jobs, it %s", pods, jobs, r.Summary())
		}
	}
}

// podsForJobs gives each job a slot, by the fewest that busyhold may take a pod to have.
func (w *world) podsForJobs(jobs int) int {
	perPod := w.Settings.JobsPerPod
	if !w.Settings.JobsPerPodGiven || w.Settings.MaxWait.IsSet() {
		perPod = min(perPod, float64(w.Slots))
	}
	return int(math.Ceil(float64(jobs) / (math.Trunc(perPod*1000) / 1000)))
}

// recentJobs counts the jobs that a late report could still take for this workload's.
func (w *world) recentJobs(r *reading) int {
	b := &w.broker
	since := w.now - w.lateness()
	if clock(w.now).Before(r.seen.CompleteAt) {
		since = long // the reports may be from before an outage
	}
	b.ended = slices.DeleteFunc(b.ended, func(at int) bool { return at < w.now-2*hashLasts })
	jobs := len(b.queue)
	for _, at := range b.ended {
		if at >= since {
			jobs++
		}
	}
	for _, k := range b.workers {
		traced := k.pod != nil && !w.NoKubernetes && !w.PodsNotFound && w.Tracing != byNothing && !w.during(apiAway)
		if !traced || !k.pod.terminating || k.pod.deletedAt >= since {
			// A mute worker's last report stands for longer.
			jobs += max(len(k.jobs), len(k.held))
		}
	}
	return jobs
}

// checkWaking allows only a backlog to wake a workload that is known to be asleep.
func (w *world) checkWaking(r *reading) {
	if w.KEDAsOwn {
		return
	}
	seemsAwake := r.target.Replicas > 0 || (w.NoKubernetes && (r.scaler.noWorkers <= w.soon() || r.Running > 0))
	if !seemsAwake && w.now-w.broker.backlogAt > quorumEvery {
		w.breach(cautionAddsNoPods, "it woke with no backlog: it %s", r.Summary())
	}
}

// checkForcedWaking allows the annotation to wake a workload only before busyhold can know that it sleeps.
func (w *world) checkForcedWaking() {
	if w.target().Replicas == 0 && !w.backlogWakes() {
		w.breach(cautionAddsNoPods, "the keep-awake annotation woke it")
	}
}

func (w *world) checkWrite(p *pod) {
	if p.rewritesFrom != w.stirredAt {
		p.rewrites, p.rewritesFrom = 0, w.stirredAt
	}
	if p.rewrites++; p.rewrites > mostRewrites {
		w.breach(writesSettle, "%s was patched %d times with nothing happening since %ds", p.name, p.rewrites, w.stirredAt)
	}
}
