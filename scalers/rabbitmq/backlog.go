package rabbitmq

import (
	"time"

	"github.com/busyhold/busyhold/scalers/internal/rabbit"
)

const (
	// typicalAge is how old, on average, something is that RabbitMQ renews every 5 s.
	typicalAge = rabbit.CounterInterval / 2
	// maxCarryForward is how far a counter is carried forward at its last rate.
	maxCarryForward = 30 * time.Second
)

// A backlog follows a queue while messages wait in it, and estimates how many have
// left. A fall in its length is prompt but misses those that arrivals replace, and
// its counter of deliveries misses none but is late, so the higher of the two is used.
type backlog struct {
	// since is when messages began to wait without a break, or zero if none waits.
	since   time.Time
	waiting int
	taken   float64
	// offset turns the counter into taken. It is set by the backlog's first sample.
	offset    float64
	hasOffset bool
}

// followBacklog brings the backlog up to date with the queue's counts and counters.
func (q *queue) followBacklog() {
	b, waiting := &q.backlog, q.waiting()
	b.taken += float64(max(0, b.waiting-waiting))
	b.waiting = waiting
	if waiting == 0 {
		b.since, b.hasOffset = time.Time{}, false
		return
	}
	if b.since.IsZero() {
		b.since = q.readAt
	}
	if q.traffic.sampledAt.Before(b.since) {
		return
	}
	countedAt := q.readAt
	if !q.live() {
		countedAt = countedAt.Add(-typicalAge)
	}
	deliveries := q.traffic.deliveriesBy(countedAt)
	if !b.hasOffset {
		b.offset, b.hasOffset = b.taken-deliveries, true
	}
	b.taken = max(b.taken, b.offset+deliveries)
}

// deliveriesBy carries the queue's counter forward to that time.
func (t *traffic) deliveriesBy(at time.Time) float64 {
	deliveries := float64(t.details.Deliveries)
	if stopped := t.sampledAt.Sub(t.deliveriesRoseAt) > rabbit.CounterInterval+time.Second; stopped {
		return deliveries
	}
	age := at.Sub(t.deliveriesRoseAt) + typicalAge
	return deliveries + t.details.DeliveryRate*min(max(age, 0), maxCarryForward).Seconds()
}
