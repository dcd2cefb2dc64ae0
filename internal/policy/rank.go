package policy

import "time"

// cacheLag is how long a change to a pod may take to reach a cache: the
// ReplicaSet controller's, or our own.
const cacheLag = 2 * time.Second

// A rank is a position in the order in which a ReplicaSet removes pods. The lowest goes first.
type rank struct {
	phase Phase
	cost  int
}

func (r rank) below(other rank) bool {
	if r.phase != other.phase {
		return r.phase < other.phase
	}
	return r.cost < other.cost
}

func lower(a, b rank) rank {
	if b.below(a) {
		return b
	}
	return a
}

func higher(a, b rank) rank {
	if a.below(b) {
		return b
	}
	return a
}

// A rankRange bounds the ranks that the ReplicaSet may see a pod at, given that its cache lags.
type rankRange struct {
	lowest, highest rank

	current   rank
	changedAt time.Time
}

func (r *rankRange) follow(p *Pod, now time.Time) {
	current := rank{p.Phase, p.Cost}
	if p.Phase == Stopped {
		current.phase = NotReady // a ReplicaSet does not tell the two apart
	}
	// A pod that has a node may turn Ready before the ReplicaSet chooses.
	best := current
	if p.Phase != Unscheduled {
		best.phase = Ready
	}

	switch {
	case r.changedAt.IsZero():
		// What came before is unknown, except that a pod starts without a cost.
		*r = rankRange{highest: rank{best.phase, 0}, current: current, changedAt: now}
	case current != r.current:
		r.current, r.changedAt = current, now
	case now.Sub(r.changedAt) >= cacheLag:
		r.lowest, r.highest = current, best
	}
	r.lowest, r.highest = lower(r.lowest, current), higher(r.highest, best)
}
