package rabbitmq

import (
	"time"

	"github.com/busyhold/busyhold/scalers"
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

// takers sorts the queue's consumers by what they do about its waiting messages.
func (r *channelReading) takers(q *queue) (takers scalers.Takers) {
	if q.waiting() == 0 {
		return takers
	}
	takers.OnlyOne = q.traffic.details.SingleActiveConsumer
	for _, c := range r.byQueue[q.name] {
		var channels, full, partial, idle, held int
		for _, ch := range c.channels {
			subscribed := false
			for _, consumer := range ch.consumers {
				if consumer.Queue == q.name {
					subscribed, takers.OnlyOne = true, takers.OnlyOne || consumer.Exclusive
				}
			}
			if !subscribed {
				continue
			}
			channels++
			held += ch.unacked
			switch r.stance(ch, q) {
			case stanceFull:
				full++
			case stancePartial:
				partial++
			case stanceIdle:
				idle++
			case stanceUnclear:
			}
		}
		switch {
		case channels == 0 || full+partial+idle < channels:
		case full == channels:
			takers.Full++
		case idle == channels:
			takers.Idle++
		default:
			takers.Partial++
			takers.PartialJobs += held
		}
	}
	return takers
}

// A stance is what one channel does about a queue's waiting messages.
type stance int

const (
	stanceUnclear stance = iota
	stanceFull
	stancePartial
	stanceIdle
)

func (r *channelReading) stance(ch *channel, q *queue) stance {
	if !ch.counted || ch.knownAt.Before(q.backlog.since) {
		return stanceUnclear
	}
	slots, unlimited := 0, false
	for _, consumer := range ch.consumers {
		if consumer.AutoAck {
			return stanceUnclear
		}
		slots, unlimited = slots+consumer.Prefetch, unlimited || consumer.Prefetch == 0
	}
	if ch.unacked == 0 {
		// A false idle stops scale-out, so it takes a second report, with messages known to wait throughout.
		quietFor := earlier(ch.knownAt, q.trueAt()).Sub(later(q.backlog.since, ch.changedAt))
		if statsInterval := r.lag - collectorLag; quietFor >= statsInterval {
			return stanceIdle
		}
		return stanceUnclear
	}
	// A consumer with no prefetch of its own that leaves messages waiting has reached its channel's.
	if unlimited || ch.unacked >= slots {
		return stanceFull
	}
	if onThisQueueAlone := len(ch.queues) == 1 && !ch.onUnknownQueue(); onThisQueueAlone {
		return stancePartial
	}
	return stanceUnclear
}
