package sim

import (
	"slices"

	"github.com/busyhold/busyhold/internal/policy"
	"github.com/busyhold/busyhold/scalers"
)

// patchRetry is how long the guard waits after a failed patch.
const patchRetry = 5

// A scaler is one replica of busyhold: the policy, with a stand-in for the engine and the guard.
type scaler struct {
	upAt    int
	answers bool
	// These have an element for each trigger.
	histories []*policy.History
	sources   []*source
	last      []reading

	patches    []patch // sent, and not yet stored
	patchError string
	patchAt    int

	// mostWorkers is the most that it has seen at once, and noWorkers counts
	// the readings since it saw any.
	mostWorkers, noWorkers int
}

// A reading is a decision, with what it was made from.
type reading struct {
	policy.Decision
	scaler *scaler
	queue  int
	snap   scalers.Snapshot
	target policy.Target
	// trueAt is when the broker's counts were true.
	trueAt int
}

type patch struct {
	pod             *pod
	want            policy.Marks
	version, landAt int
}

func (w *world) newScaler(upAt int) *scaler {
	s := &scaler{upAt: upAt, noWorkers: horizon, last: make([]reading, w.triggers())}
	for queue := range w.triggers() {
		s.histories = append(s.histories, policy.NewHistory(w.Settings))
		s.sources = append(s.sources, &source{queue: queue, heard: map[*worker]bool{}})
	}
	return s
}

func (w *world) read(s *scaler) {
	connected := s.answers
	if s.answers = w.now >= s.upAt && !w.during(brokerDown) && !w.during(partition); !s.answers {
		w.recoveredAt = w.now
		w.keepAwake(s)
		return
	}
	if !connected {
		w.noteReconnect()
		for _, source := range s.sources {
			source.connectedAt, source.holds = w.now, map[*worker]hold{}
		}
	}

	target, now := w.target(s.last[0].target.Pods), clock(w.now)
	target.PatchError = s.patchError
	assessments := make([]policy.Assessment, len(s.last))
	seen := target
	for i := range s.last {
		r := &s.last[i]
		*r = reading{scaler: s, queue: i, snap: w.snapshot(s.sources[i]), target: target, trueAt: w.broker.published[i].at}
		snap := r.snap
		if w.before != nil {
			snap, seen = w.before(w, snap, target)
		}
		assessments[i] = s.histories[i].Assess(snap, seen, now)
	}
	workers := len(s.last[0].snap.Workers) + len(s.last[0].snap.SilentWorkers)
	s.mostWorkers, s.noWorkers = max(s.mostWorkers, workers), s.noWorkers+1
	if workers > 0 {
		s.noWorkers = 0
	}

	for i := range s.last {
		r := &s.last[i]
		others := slices.Delete(slices.Clone(assessments), i, i+1)
		r.Decision = s.histories[i].Decide(assessments[i], others, seen, now)
		if w.after != nil {
			w.after(w, r)
		}
	}
	w.checkActivity(s.last)
	w.sendPatches(s)
	w.keepAwake(s)
}

// keepAwake stores the annotation on the ScaledObject at once.
func (w *world) keepAwake(s *scaler) {
	if w.now < s.upAt || w.MinPods > 0 {
		return
	}
	in := policy.AwakeInput{Target: w.target(nil), Asked: s == w.scalers[w.autoscaler.asking]}
	for i := range s.last {
		switch {
		case !s.answers:
			in.Triggers = append(in.Triggers, policy.TriggerFailing)
		case s.last[i].Active:
			in.Triggers = append(in.Triggers, policy.TriggerActive)
		default:
			in.Triggers = append(in.Triggers, policy.TriggerInactive)
		}
	}
	if action := policy.KeepAwake(in); action != policy.LeaveAwake {
		w.cluster.keptAwake = action == policy.SetAwake
	}
}

func (w *world) sendPatches(s *scaler) {
	wanted := false
	ready := len(s.patches) == 0 && w.now >= s.patchAt
	for i := range s.last[0].Pods {
		v := &s.last[0].Pods[i]
		if v.Want == v.Pod.Marks {
			continue
		}
		if wanted = true; ready {
			p := w.cluster.pods[slices.IndexFunc(w.cluster.pods, func(p *pod) bool { return p.name == v.Pod.Name })]
			s.patches = append(s.patches, patch{p, v.Want, p.past[w.ago(w.ViewLag)].version, w.now + 1 + w.upTo(w.PatchLag)})
		}
	}
	if !wanted {
		s.patchError = ""
	}
}

func (w *world) landPatches(s *scaler) {
	s.patches = slices.DeleteFunc(s.patches, func(c patch) bool {
		switch p := c.pod; {
		case w.now < c.landAt:
			return false
		case w.during(patchesFail):
			s.patchError, s.patchAt = "patches fail", w.now+patchRetry
		case p.exists && p.version == c.version:
			p.marks, p.version, s.patchError = c.want, p.version+1, ""
			w.writes++
			w.checkWrite(p)
		}
		return true
	})
}
