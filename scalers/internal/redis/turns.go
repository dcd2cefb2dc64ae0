package redis

import (
	"slices"
	"time"
)

// Watches that share a connection cannot be told apart, so one busy queue
// would make all the others on it seem busy too. When there are more watches
// than connections, they therefore take turns:
//
//   - All that wait for a turn share one connection.
//   - A turn is a connection of a watch's own, and ends when its keys change.
//   - A watch that stays quiet for its probation makes room, and joins the
//     others that have, on one more shared connection. A change there sends
//     them all back to wait.
//
// The shared connections are checked first, so a watch that moves to one is
// held there before its own connection lets it go.
const (
	waitingConn = iota
	quietConn
	firstOwnConn
)

// Probation grows each time that a turn ends. At its longest it outlasts KEDA's
// default cooldown, so a workload can fall asleep within one turn.
const (
	minProbation    = 2 * time.Second
	maxProbation    = 6 * time.Minute
	probationGrowth = 4
)

// recently is about how long one change keeps a job system's workers in doubt.
const recently = 20 * time.Second

// A turn is what decides a watch's connection.
type turn struct {
	ended     bool      // a change was found since connections were last assigned
	startedAt time.Time // zero if it has had none
	probation time.Duration
}

// assign chooses the connection of each watch.
func (w *watcher) assign(watches []*Watch) {
	now, quiet := w.now(), &w.conns[quietConn]
	waiting, owners := w.endTurns(watches, now)
	line := slices.DeleteFunc(slices.Clone(waiting), func(watch *Watch) bool { return !watch.wantsTurn(now) })
	// The last one left on the waiting connection has that to itself.
	needed := min(len(line), len(waiting)-1)
	if needed <= 0 {
		return
	}

	var free []*watchConn
	for i := firstOwnConn; i < len(w.conns); i++ {
		if c := &w.conns[i]; owners[c] == nil && w.usable(c) {
			free = append(free, c)
		}
	}
	for c, owner := range owners {
		passedProbation := now.Sub(owner.QuietSince) >= owner.turn.probation
		if len(free) < needed && passedProbation && w.usable(quiet) {
			owner.assigned, free = quiet, append(free, c)
		}
	}

	slices.SortFunc(line, func(a, b *Watch) int { return a.turn.startedAt.Compare(b.turn.startedAt) })
	for i, c := range free[:min(len(free), needed)] {
		line[i].assigned, line[i].turn.startedAt = c, now
	}
}

// wantsTurn is false for a watch that has been quiet where it waits, since moving it would interrupt it.
func (w *Watch) wantsTurn(now time.Time) bool {
	return w.heldBy == nil || now.Sub(w.ChangedAt) < recently
}

// endTurns sends back to wait the watches that have to make room, or have no
// connection. It returns all that wait, and the owner of each unshared connection.
func (w *watcher) endTurns(watches []*Watch, now time.Time) (waiters []*Watch, owners map[*watchConn]*Watch) {
	waiting, quiet := &w.conns[waitingConn], &w.conns[quietConn]
	othersWait := len(waiting.watches) > 1 && slices.ContainsFunc(waiting.watches, func(watch *Watch) bool { return watch.wantsTurn(now) })
	owners = map[*watchConn]*Watch{}
	for _, watch := range watches {
		if watch.turn.ended && watch.assigned != waiting {
			watch.turn.probation = min(maxProbation, probationGrowth*watch.turn.probation)
			if othersWait || watch.assigned == quiet {
				watch.assigned = waiting
			}
		}
		watch.turn.ended = false
		if watch.heldBy == nil {
			watch.assigned = waiting
		}

		switch watch.assigned {
		case waiting:
			waiters = append(waiters, watch)
		case quiet:
		default:
			owners[watch.assigned] = watch
		}
	}
	return waiters, owners
}
