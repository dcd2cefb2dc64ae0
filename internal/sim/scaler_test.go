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
	history *policy.History
	source  *source // nil while the broker cannot be read
	answers bool
	last    reading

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
	return &scaler{upAt: upAt, history: policy.NewHistory(w.Settings), noWorkers: horizon}
}

func (w *world) read(s *scaler) {
	if s.answers = w.now >= s.upAt && !w.during(brokerDown) && !w.during(partition); !s.answers {
		s.source, w.recoveredAt = nil, w.now
		return
	}
	if s.source == nil {
		w.noteReconnect()
		s.source = &source{connectedAt: w.now, holds: map[*worker]hold{}}
	}

	r := &s.last
	r.scaler, r.snap, r.target, r.trueAt = s, w.snapshot(s.source), w.target(r.target.Pods), w.broker.published.at
	r.target.PatchError = s.patchError
	s.mostWorkers, s.noWorkers = max(s.mostWorkers, len(r.snap.Workers)), s.noWorkers+1
	if len(r.snap.Workers) > 0 {
		s.noWorkers = 0
	}

	snap, target, now := r.snap, r.target, clock(w.now)
	if w.before != nil {
		snap, target = w.before(w, snap, target)
	}
	r.Decision = s.history.Decide(s.history.Assess(snap, target, now), nil, target, now)
	if w.after != nil {
		w.after(w, r)
	}
	w.checkActivity(r)
	w.sendPatches(s)
}

func (w *world) sendPatches(s *scaler) {
	wanted := false
	ready := len(s.patches) == 0 && w.now >= s.patchAt
	for i := range s.last.Pods {
		v := &s.last.Pods[i]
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
