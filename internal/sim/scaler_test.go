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
	upAt               int
	connected, answers bool
	workload           policy.Workload
	plan               policy.Plan
	// replicas is the last count that it saw, or -1.
	replicas int
	// These have an element for each trigger.
	sources []*source
	last    []reading

	patches    []patch // sent, and not yet stored
	patchError string
	patchAt    int

	// mostWorkers is the most that it has seen at once, and noWorkers counts
	// the readings since it saw any.
	mostWorkers, noWorkers int
	// mostNeeded is the most pods that the jobs have called for.
	mostNeeded int
}

// A reading is an answer, with what it was made from.
type reading struct {
	policy.Answer
	scaler *scaler
	queue  int
	seen   scalers.Reading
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
	s := &scaler{upAt: upAt, replicas: -1, noWorkers: horizon, last: make([]reading, w.triggers())}
	for queue := range w.triggers() {
		s.sources = append(s.sources, &source{queue: queue, firstHeard: map[*worker]int{}})
	}
	return s
}

func (w *world) read(s *scaler) {
	wasConnected := s.connected
	neverSawTarget := w.during(apiAway) && s.replicas < 0
	if s.connected = w.now >= s.upAt && !w.during(brokerDown) && !w.during(partition) && !neverSawTarget; !s.connected {
		w.recoveredAt = w.now
	} else if !wasConnected {
		for _, source := range s.sources {
			source.connectedAt, source.holds = w.now, map[*worker]hold{}
		}
	}
	// With no pods to see, the engine waits for Celery's first heartbeats.
	s.answers = s.connected && (w.Broker != celery || !w.NoKubernetes || w.now > s.sources[0].connectedAt+w.reportEvery())
	if w.now < s.upAt {
		return
	}

	s.plan = s.workload.Decide(w.gather(s))
	if s.answers {
		w.takeAnswers(s)
		w.sendPatches(s)
	}
	// The annotation on the ScaledObject is stored at once.
	if action := s.plan.Actions.Awake; action != policy.LeaveAwake && w.MinPods == 0 && !w.during(apiAway) {
		w.cluster.keptAwake = action == policy.SetAwake
	}
}

// readLength stands in for KEDA's redis trigger, and for its rabbitmq trigger, which counts unacked messages too.
func (w *world) readLength(s *scaler) {
	q := w.broker.published[0]
	if !w.Broker.hasHeartbeats() {
		q.waiting += q.running
	}
	s.answers, s.last[0].Value, s.last[0].Active = true, float64(q.waiting), q.waiting > 0
}

func (w *world) gather(s *scaler) policy.Input {
	target := w.target()
	target.PatchError = s.patchError
	if w.during(apiAway) {
		target = policy.Target{Unknown: string(apiAway), Replicas: max(0, s.replicas)}
	} else {
		s.replicas = target.Replicas
	}
	in := policy.Input{Now: clock(w.now), Target: target, Asked: s == w.scalers[w.autoscaler.asking]}
	for i := range s.last {
		t := policy.Trigger{ID: i, State: policy.Failing}
		if w.SlotsAreKnown {
			t.Learned.Slots = w.Slots
		}
		if s.answers {
			seen := w.readBroker(s.sources[i])
			s.last[i] = reading{scaler: s, queue: i, seen: seen, target: target, trueAt: w.broker.published[i].at}
			if w.before != nil {
				w.before(w, &seen, &in.Target)
			}
			t.Grace = policy.Grace{Covers: w.graceCoversJobs() && len(target.Pods) > 0, Takes: w.Settings.LongestJob}
			t.State, t.Settings, t.Reading = policy.Read, &w.Settings, &seen
		}
		in.Triggers = append(in.Triggers, t)
	}
	return in
}

func (w *world) takeAnswers(s *scaler) {
	workers := len(s.last[0].seen.Roster.All())
	s.mostWorkers, s.noWorkers = max(s.mostWorkers, workers), s.noWorkers+1
	if workers > 0 {
		s.noWorkers = 0
	}
	for i := range s.last {
		s.last[i].Answer = s.plan.Answers[i]
		s.mostNeeded = max(s.mostNeeded, s.last[i].Needed)
		if w.after != nil {
			w.after(w, &s.last[i])
		}
	}
	w.checkActivity(s.last)
}

func (w *world) sendPatches(s *scaler) {
	if len(s.plan.Actions.Marks) == 0 {
		s.patchError = ""
	}
	if len(s.patches) > 0 || w.now < s.patchAt {
		return
	}
	for _, change := range s.plan.Actions.Marks {
		name := s.plan.Pods[change.Pod].Pod.Name
		p := w.cluster.pods[slices.IndexFunc(w.cluster.pods, func(p *pod) bool { return p.name == name })]
		s.patches = append(s.patches, patch{p, change.Want, p.past[w.ago(w.ViewLag)].version, w.now + 1 + w.upTo(w.PatchLag)})
	}
}

func (w *world) landPatches(s *scaler) {
	s.patches = slices.DeleteFunc(s.patches, func(c patch) bool {
		switch p := c.pod; {
		case w.now < c.landAt:
			return false
		case w.during(patchesFail), w.during(apiAway):
			s.patchError, s.patchAt = "patches fail", w.now+patchRetry
		case p.exists && p.version == c.version:
			p.marks, p.version, s.patchError = c.want, p.version+1, ""
			w.writes++
			w.checkWrite(p)
		}
		return true
	})
}
