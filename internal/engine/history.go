package engine

import (
	"math"
	"time"

	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/policy"
	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/internal/status/history"
	"github.com/busyhold/busyhold/internal/trigger"
)

// maxStopped is how many entries of its record a workload keeps.
const maxStopped = 32

// A past is what is remembered of a workload. While the engine has the
// workload, that one's lock guards it, and afterwards the engine's.
type past struct {
	history.History
	setup status.Setup
	// stopped are the latest entries of the record, oldest first.
	stopped []status.StoppedJob
	// inherited are those that came with the last checkpoint.
	inherited []status.StoppedJob
	learned   learned
}

// remember adds the decision that has just been made to the workload's history.
func (w *workload) remember(triggers []*tracked, state *kube.WorkloadState, now time.Time) {
	if len(triggers) == 0 {
		w.past.AddUnknown()
		return
	}
	w.past.noteSettings(triggers, state)

	var s history.Sample
	for _, t := range triggers {
		if t.err != nil || t.readingIsOverdue(now) {
			w.past.AddUnknown()
			return
		}
		t.addTo(&s)
	}
	if plan := &w.plans[triggers[0].group]; plan.replicas != nil {
		s.SeesPods, s.Trial = true, w.past.setup.ObserveOnly
		s.Pods, s.BusyPods = countPods(plan.pods, triggers[0])
	}
	if s.Trial {
		s.Asked = w.estimate(triggers, state.Object, now)
	}
	w.past.Add(now, s)
}

// estimate returns the replicas that the ScaledObject would have if these were its only triggers.
func (w *workload) estimate(observers []*tracked, o *kube.ScaledObject, now time.Time) int {
	wanted, active := 0, false
	for _, t := range observers {
		wanted, active = max(wanted, t.answer.Replicas), active || t.answer.Active
	}
	rules := history.Rules{Min: o.MinReplicas, Max: o.MaxReplicas, CanSleep: o.CanSleep, Window: o.ScaleInWindow, Cooldown: o.Cooldown}
	return w.estimator.Replicas(now, wanted, active, rules)
}

// scalingTriggers are those that scale the ScaledObject, or failing that its observers, or the ScaledJob's.
func (w *workload) scalingTriggers() []*tracked {
	for _, g := range []group{ofObject, observing, ofJob} {
		if members := w.members(g); len(members) > 0 {
			return members
		}
	}
	return nil
}

func (t *tracked) addTo(s *history.Sample) {
	a := &t.answer
	s.Running, s.Waiting = s.Running+a.Running, s.Waiting+a.Waiting
	s.OldestJob, s.OldestWait = s.OldestJob.Max(reportAge(a.OldestJob)), max(s.OldestWait, a.OldestWait)
	s.HasMaxWait, s.Late = s.HasMaxWait || t.settings.MaxWait.IsSet(), s.Late || a.Late
	s.Needed = max(s.Needed, a.Needed)
}

// countPods counts those that take room on a node, as starting and terminating ones do.
func countPods(pods []policy.PodStatus, t *tracked) (all, busy int) {
	for _, p := range pods {
		if p.Pod.Phase != policy.Unscheduled {
			all++
			busy += min(1, p.Jobs)
		}
	}
	if busy == 0 {
		// Jobs that cannot be traced to a pod, as behind a proxy, still run on some.
		busy = min(all, int(math.Ceil(float64(t.answer.Running)/t.slots())))
	}
	return all, busy
}

// noteSettings keeps what the pods' spec said while the workload sleeps.
func (p *past) noteSettings(triggers []*tracked, state *kube.WorkloadState) {
	s := &p.setup
	s.LongestJobSeconds, s.MaxWaitSeconds, s.MaxWaitVaries = 0, 0, false
	for _, t := range triggers {
		s.ObserveOnly = t.observes
		wait := t.settings.MaxWait
		s.LongestJobSeconds = max(s.LongestJobSeconds, t.settings.LongestJob.Seconds())
		s.MaxWaitSeconds = max(s.MaxWaitSeconds, wait.Default.Seconds())
		s.MaxWaitVaries = s.MaxWaitVaries || len(wait.ByQueue) > 0 || wait.Default != triggers[0].settings.MaxWait.Default
	}
	if triggers[0].invalid != nil {
		return
	}
	system := trigger.Lookup(triggers[0].settings.Source)
	s.Prefetches = system.Prefetches
	if state.Err != nil {
		return
	}
	s.MaxReplicas, s.HasTimeout = state.Target.MaxReplicas, system.HasShutdownTimeout
	if grace, finish, seen := triggers[0].timeToFinish(state); seen {
		s.PodsSeen, s.GraceSeconds, s.FinishSeconds = true, grace.Seconds(), finish.Seconds()
	}
}

// reportPast adds the figures that are the same for all triggers of a workload.
func (w *workload) reportPast(reports []status.Trigger, detail bool) {
	totals, longest := new(w.past.Totals()), status.Age{}
	if detail {
		longest = w.past.LongestJob(time.Now())
	}
	for i := range reports {
		r := &reports[i]
		r.Totals, r.LongestJobSeen, r.FinishSeconds = totals, longest, w.past.setup.FinishSeconds
	}
}
