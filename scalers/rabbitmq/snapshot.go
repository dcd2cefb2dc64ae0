package rabbitmq

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/internal/rabbit"
)

// reconnectTime is how long workers are given to come back after an outage.
const reconnectTime = 12 * time.Second

// snapshot answers one query from what has been read.
func (s *source) snapshot(query scalers.Query, sel *selection, now time.Time) scalers.Snapshot {
	if err := s.queryError(query, sel); err != nil {
		return scalers.Snapshot{Err: err}
	}
	snap := scalers.Snapshot{Recovering: now.Sub(s.recoveredAt) < reconnectTime, Suspect: s.suspect(query, sel, now)}
	state := queryState{reading: s.tracer.reading, selection: sel, queues: s.catalog.queues, empty: true}
	for _, q := range sel.queues {
		if !q.exists() {
			if slices.Contains(query.Queues, q.name) {
				snap.Queues = append(snap.Queues, scalers.Queue{Name: q.name})
				snap.Wake = query.Missing == scalers.MissingWakes
			}
			continue
		}
		q.followBacklog()
		snap.Queues = append(snap.Queues, scalers.Queue{
			Name: q.name, Waiting: q.waiting(), Running: q.unacked,
			Taken: int(q.backlog.taken), Takers: state.reading.takers(q),
		})
		if q.unsure() || q.busyBetweenReadings(now) {
			snap.Unsure, snap.UnsureSince = true, earlier(snap.UnsureSince, q.trueAt())
		}
		snap.Recovering = snap.Recovering || s.recovering(q, now)
		state.add(q)
	}
	split := s.cluster.Split()
	if split != nil && !slices.ContainsFunc(snap.Queues, hasWork) {
		return scalers.Snapshot{Err: fmt.Errorf("%w, so there may be work that it does not show", split)}
	}
	if state.empty {
		sel.emptyAt = state.countedAt
	}
	workers, held := state.workers()
	snap.Workers, snap.Clients, snap.FailedDefences = workers, state.reading.clients, s.failedDefences(sel)
	snap.Untraced = cmp.Or(s.tracer.trouble(), sel.shortfall.observe(state.running, held, now, state.reading))
	if split != nil {
		snap.Untraced = split.Error()
	}
	// What no channel shows yet may be held by a connection that is not among the workers.
	if held < state.running && snap.Untraced == "" {
		since := later(sel.emptyAt, earlier(sel.shortfall.since, state.reading.trueAt()))
		snap.Unsure, snap.UnsureSince = true, earlier(snap.UnsureSince, since)
	}
	return snap
}

func hasWork(q scalers.Queue) bool { return q.Waiting > 0 || q.Running > 0 }

// recovering reports whether the queue's workers may still be reconnecting, or its
// counts may still describe a time before this source first read them.
func (s *source) recovering(q *queue, now time.Time) bool {
	return now.Sub(q.recoveredAt) < reconnectTime || now.Sub(s.connectedAt) < q.lag
}

// failedDefences names the safeguards of the selected queues that do not work at the moment.
func (s *source) failedDefences(sel *selection) (failed []scalers.FailedDefence) {
	for _, q := range sel.queues {
		if q.probeErr != nil {
			cause := fmt.Sprintf("queue %q wakes only when its counts arrive, seconds late: %v", q.name, q.probeErr)
			failed = append(failed, scalers.FailedDefence{Name: "amqp-probe", Cause: cause})
			break
		}
	}
	trouble := s.tracer.trouble()
	if trouble == "" && s.sampler.err != nil {
		trouble = "cannot read the queues' counters, which show short jobs and basic.get: " + s.sampler.err.Error()
	}
	if trouble != "" && !errors.Is(s.tracer.err, errNotTraced) {
		failed = append(failed, scalers.FailedDefence{Name: "channel-tracing", Cause: trouble})
	}
	return failed
}

// queryError says why the query has no answer. An error that waiting will not cure comes first.
func (s *source) queryError(query scalers.Query, sel *selection) error {
	if query.Pattern != nil && !s.catalog.namesKnown {
		return fmt.Errorf("listing the queues: %w", rabbit.ErrOverdue)
	}
	var first error
	for _, q := range sel.queues {
		err := s.queueError(q, query)
		if errors.Is(err, scalers.ErrUnsuitable) {
			return err
		}
		first = cmp.Or(first, err)
	}
	return first
}

// queueError says why the queue leaves the query without an answer.
func (s *source) queueError(q *queue, query scalers.Query) error {
	err := q.err
	if q.single.Running() && q.readAt.Before(q.single.Started()) {
		err = rabbit.ErrOverdue
	}
	if err == nil {
		return nil
	}
	named := slices.Contains(query.Queues, q.name)
	mustExist := named && query.Missing == scalers.MissingIsError
	switch {
	case errors.Is(err, errMissing) && mustExist:
		if meant := s.inAnotherCase(q); meant != "" {
			return errors.New(s.misspelt(q, meant))
		}
		return fmt.Errorf("queue %q does not exist in vhost %q; if the workers declare it, set missingQueue to wake", q.name, s.vhost)
	case errors.Is(err, errMissing):
		return nil
	case errors.Is(err, scalers.ErrUnsuitable) && !named:
		return fmt.Errorf("queue %q: %w; leave it out with excludePattern", q.name, err)
	}
	return fmt.Errorf("queue %q: %w", q.name, err)
}
