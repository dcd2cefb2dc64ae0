package policy

import "time"

// changeSettles is how long a change to a pod must have been stored before it
// is relied on: the ReplicaSet controller reads pods from a cache of its own.
const changeSettles = 2 * time.Second

// A place is a position in the order in which a ReplicaSet removes pods.
type place struct {
	phase Phase
	cost  int
}

func (p place) before(other place) bool {
	return p.phase < other.phase || (p.phase == other.phase && p.cost < other.cost)
}

func earlier(a, b place) place {
	if b.before(a) {
		return b
	}
	return a
}

func later(a, b place) place {
	if a.before(b) {
		return b
	}
	return a
}

// A standing bounds the places in which the ReplicaSet may see a pod.
type standing struct {
	earliest, latest place

	current   place
	changedAt time.Time
}

func (s *standing) update(p Pod, now time.Time) {
	at := place{p.Phase.rank(), p.Cost}
	// A pod that has a node may turn Ready before the ReplicaSet chooses.
	best := at
	if p.Phase != Unscheduled {
		best.phase = Ready
	}

	switch {
	case s.changedAt.IsZero():
		// What came before is unknown, except that a pod starts without a cost.
		*s = standing{latest: place{best.phase, 0}, current: at, changedAt: now}
	case at != s.current:
		s.current, s.changedAt = at, now
	case now.Sub(s.changedAt) >= changeSettles:
		s.earliest, s.latest = at, best
	}
	s.earliest, s.latest = earlier(s.earliest, at), later(s.latest, best)
}
