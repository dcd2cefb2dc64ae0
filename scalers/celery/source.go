// Package celery reads Celery 5 on RabbitMQ or Redis.
//
// A worker acknowledges a task before it runs it, so the broker shows only the
// tasks that wait, and those that workers hold. The running ones come from the
// heartbeats that workers publish. Those name no queue, so every snapshot is
// [scalers.Brokerwide].
//
// The package only listens. The right to ask a worker anything is also the right to shut it down.
package celery

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

const silenceAdvice = "Celery is silent with --without-heartbeat, and during a task in the solo pool or one that blocks gevent: " +
	"remove that flag, or use --pool prefork or threads. A name given with -n must end in @%h."

var noHeartbeats = scalers.FailedDefence{
	Name:  "heartbeats",
	Cause: "tasks are taken, but no worker sends heartbeats, so running tasks cannot be seen; remove --without-heartbeat, and leave event_serializer at json",
}

// A broker is what differs between RabbitMQ and Redis.
type broker interface {
	// readQueues returns one reading for each query, in order.
	readQueues(ctx context.Context, queries []scalers.Query) ([]reading, error)
	// subscribe passes on the workers' events until ctx ends or one may be missed.
	// It calls subscribed when it starts to. It runs beside readQueues.
	subscribe(ctx context.Context, subscribed func(), handle func(event)) error
	Close() error
}

// A reading is what the broker shows of one query's queues.
type reading struct {
	// Snapshot has no workers yet.
	scalers.Snapshot
	activity
}

// activity says when workers did something with a queue, or with any of several.
type activity struct {
	// takenAt and openAt are as in [scalers.Brokerwide].
	takenAt, openAt time.Time
	// consumedAt is the last take that was certainly one.
	consumedAt time.Time
}

func (a *activity) add(other activity) {
	a.takenAt, a.openAt, a.consumedAt = later(a.takenAt, other.takenAt), later(a.openAt, other.openAt), later(a.consumedAt, other.consumedAt)
}

type source struct {
	broker   broker
	roster   *roster
	listener *listener
}

func newSource(b broker, now func() time.Time) *source {
	r := newRoster(now)
	return &source{broker: b, roster: r, listener: &listener{broker: b, roster: r, now: now}}
}

// Read follows a task on its way from queue to worker, so that one which moves
// meanwhile is seen twice rather than not at all.
func (s *source) Read(ctx context.Context, queries []scalers.Query) ([]scalers.Snapshot, error) {
	readings, err := s.broker.readQueues(ctx, queries)
	if err != nil {
		// The address may lead to another server by the time that it answers again.
		s.listener.stop()
		return nil, err
	}
	deaf := s.listener.keepListening(ctx)
	workers, err := s.roster.view()
	if err != nil {
		return nil, err
	}
	snapshots := make([]scalers.Snapshot, len(readings))
	for i, r := range readings {
		snapshots[i] = r.with(workers, deaf)
	}
	return snapshots, nil
}

// with adds the workers to a reading. deaf is why they cannot be heard at the moment.
func (r reading) with(workers rosterView, deaf error) scalers.Snapshot {
	snap := r.Snapshot
	if snap.Err != nil {
		return snap
	}
	if deaf != nil {
		// Waiting tasks still wake and grow the workload, but no zero can be believed.
		err := fmt.Errorf("cannot listen to the workers' heartbeats, so running tasks cannot be seen: %w", deaf)
		if !slices.ContainsFunc(snap.Queues, func(q scalers.Queue) bool { return q.Waiting > 0 }) {
			return scalers.Snapshot{Err: err}
		}
		snap.FailedDefences = append(snap.FailedDefences, scalers.FailedDefence{Name: "events", Cause: err.Error()})
	}

	snap.Recovering = snap.Recovering || workers.recovering || deaf != nil
	snap.SilentWorkers, snap.Untraced = workers.silent, workers.untraced
	snap.Brokerwide = &scalers.Brokerwide{
		Roster: workers.reporting, TakenAt: r.takenAt, OpenAt: later(r.openAt, r.takenAt), Incomplete: workers.recovering, SilenceAdvice: silenceAdvice,
	}
	if noneHeard := len(workers.reporting.All())+len(workers.silent) == 0; noneHeard && r.consumedAt.After(workers.heardAt) {
		snap.Brokerwide.UnheardAt = r.consumedAt
		if !snap.Recovering {
			snap.FailedDefences = append(snap.FailedDefences, noHeartbeats)
		}
	}
	return snap
}

func (s *source) Close() error {
	s.listener.stop()
	return s.broker.Close()
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
