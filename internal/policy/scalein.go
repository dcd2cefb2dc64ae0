package policy

import (
	"cmp"

	"github.com/busyhold/busyhold/internal/trigger"
)

// A selection is the pods that have to stay if the idle ones are to go first.
type selection struct {
	// These say why deletion costs would not decide which pods go.
	targetObstacle, workObstacle string

	ranks []rankRange // one for each of the target's pods
	// lowestNeeded is the lowest rank that a pod which must not go may have.
	lowestNeeded rank

	staying stayingPods
	// anyLeaves means that some pod that is not yet terminating may go.
	anyLeaves bool
}

// stayingPods counts the selected pods by why they stay.
type stayingPods struct {
	busy, unsure int
	unmarked     int // idle, but not certain to be removed before the others
}

func (s stayingPods) total() int { return s.busy + s.unsure + s.unmarked }

// scaleIn selects every pod but those that the ReplicaSet is certain to remove
// before any that must stay. It goes by the deletion costs that are stored, not
// those that are wanted, so a value can never run ahead of its marks.
func scaleIn(in *Input, triggers []assessment, pods []PodStatus) selection {
	t := &in.Target
	s := selection{
		targetObstacle: obstacleInTarget(t), workObstacle: obstacleInWork(t, triggers, pods),
		ranks: in.Memory.ranks, lowestNeeded: rank{phase: Ready + 1},
	}
	if !t.known() {
		return s
	}

	s.ranks = make([]rankRange, len(pods))
	for i, p := range pods {
		s.ranks[i] = byUID(in.Memory.ranks, i, p.Pod.UID).follow(p.Pod, in.Now)
		if !t.leaving(p.Pod) && !p.Load.State.removable() {
			s.lowestNeeded = lower(s.lowestNeeded, s.ranks[i].lowest)
		}
	}
	for i, p := range pods {
		switch {
		case p.Pod.Terminating:
		case t.leaving(p.Pod), !s.keeps(i):
			s.anyLeaves = true
		case p.Load.State.protected():
			s.staying.busy++
		case p.Load.State == Unsure:
			s.staying.unsure++
		default:
			s.staying.unmarked++
		}
	}
	return s
}

func (s *selection) keeps(pod int) bool { return !s.ranks[pod].highest.below(s.lowestNeeded) }

func obstacleInTarget(t *Target) string {
	why := cmp.Or(t.Unknown, t.NoReplicaSet, t.PatchError)
	if why == "" && t.Rollout {
		return "a rollout is under way"
	}
	return why
}

func obstacleInWork(t *Target, triggers []assessment, pods []PodStatus) string {
	for i := range triggers {
		if a := &triggers[i]; a.settings != nil && a.risk.untraced != "" {
			return a.risk.untraced
		}
	}
	for _, p := range pods {
		isBusy := !t.leaving(p.Pod) && p.Load.State.protected()
		if isBusy && p.Pod.Phase != Ready {
			return "busy pod " + p.Pod.Name + " is not Ready, so Kubernetes would remove it first"
		}
	}
	return ""
}

// modeInForce also says why that is not idle-first, where that was asked for.
func (s *selection) modeInForce(r reading, own *risk) (mode trigger.Mode, fallback string) {
	asked, obstacle := r.settings.ScaleIn, cmp.Or(s.targetObstacle, own.untraced, s.workObstacle)
	switch {
	case r.target.Job:
		return trigger.LeastBusy, "" // keeping pods would start empty Jobs
	case own.covered && !own.mayBeBusy:
		return trigger.LeastBusy, ""
	case !wantsIdleFirst(asked):
		return asked, ""
	case obstacle != "":
		return trigger.Hold, obstacle
	}
	return trigger.IdleFirst, ""
}

func wantsIdleFirst(m trigger.Mode) bool { return m == trigger.Auto || m == trigger.IdleFirst }

// KeptBy is why a pod stays.
type KeptBy string

// A pod stays for its own work, because every pod does, or because the
// ReplicaSet is not yet certain to remove it before those with work.
const (
	KeptByWork  KeptBy = "work"
	KeptByHold  KeptBy = "hold"
	KeptByOrder KeptBy = "order"
)

// markKept sets KeptBy on the pods that some answer leaves room for.
func markKept(t *Target, pods []PodStatus, answers []Answer, s *selection) {
	for i := range answers {
		a := &answers[i]
		if !a.protectsPods {
			continue
		}
		for j := range pods {
			p, holds := &pods[j], a.Mode == trigger.Hold
			if stays := !t.leaving(p.Pod) && (holds || s.keeps(j)); !stays {
				continue
			}
			switch {
			case !p.Load.State.removable():
				p.KeptBy = KeptByWork
			case holds:
				p.KeptBy = KeptByHold
			case !p.Kept():
				p.KeptBy = KeptByOrder
			}
		}
	}
}
