package rabbitmq

import (
	"errors"
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/internal/rabbit"
)

// A round is one call of Read.
type round struct {
	start   time.Time
	timeout time.Duration
	// fresh is set if pods are about to be removed on some query's answer.
	fresh bool

	catalog    *catalog
	queries    []scalers.Query
	selections []*selection // one for each query
}

// wanted returns the queues that the queries select, as far as they are known by now.
func (r *round) wanted() (queues []*queue) {
	for i, query := range r.queries {
		r.catalog.resolve(r.selections[i], query)
		queues = append(queues, r.selections[i].queues...)
	}
	return queues
}

// anyFailedWith reports whether a wanted queue lacks its counts for that reason.
func (r *round) anyFailedWith(reason error) bool {
	return slices.ContainsFunc(r.wanted(), func(q *queue) bool { return errors.Is(q.err, reason) })
}

// deadline is when that much of the timeout has passed. Each step has its own,
// so that one which stalls leaves time for the steps after it.
func (r *round) deadline(percent int) time.Time {
	return r.start.Add(r.timeout * time.Duration(percent) / 100)
}

// retryDeadline is deadline, but hardly waits for a request that got no answer last time.
func (r *round) retryDeadline(last error, percent int) time.Time {
	if errors.Is(last, rabbit.ErrNoAnswer) {
		return r.deadline(percent / 10)
	}
	return r.deadline(percent)
}
