package rabbitmq

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

// A queryState sets one query's queues beside the channels, to work out its workers.
type queryState struct {
	reading   *channelReading
	selection *selection
	queues    map[string]*queue // of the whole vhost

	// running is how many messages the selected queues say are unacked, and
	// countedAt the earliest moment that those counts can describe.
	running   int
	countedAt time.Time
	// empty means that the counts rule out a held message.
	empty bool
	// polled means that workers take from the queues with basic.get.
	polled bool
	// takenAt is the last sign, from the queues or their channels, that a message was taken.
	takenAt time.Time
}

// add takes in a selected queue that has counts.
func (s *queryState) add(q *queue) {
	s.running += q.unacked
	s.countedAt = earlier(s.countedAt, q.trueAt())
	s.empty = s.empty && q.empty()
	s.takenAt = later(s.takenAt, q.takenAt)
	s.polled = s.polled || s.isPolled(q)
}

func (s *queryState) isPolled(q *queue) bool {
	// Until its counters have been read, messages that are held without a consumer are the only sign.
	if q.traffic.sampledAt.IsZero() {
		return q.unacked > 0 && s.reading.consumerCounts[q.name] == 0
	}
	return q.traffic.sampledAt.Sub(q.traffic.polledAt) < pollerMemory
}

// polls reports whether the connection may be polling a selected queue. RabbitMQ
// says which channels poll and which queues are polled, but not which polls which.
func (s *queryState) polls(c *connection) bool { return s.polled && s.reading.isPoller(c) }

// workers returns the connections that concern the query, and how many of its messages they may hold.
func (s *queryState) workers() (workers []scalers.Worker, held int) {
	connections := s.connections()
	for _, c := range connections {
		for _, ch := range c.channels {
			if s.onSelectedQueue(ch) {
				s.takenAt = later(s.takenAt, ch.takenAt)
			}
			if s.onSelectedQueue(ch) || ch.onUnknownQueue() {
				held += ch.unacked
			}
		}
	}
	// Until the channels have caught up with the queues, any of them may hold the difference.
	caughtUp := !s.reading.trueAt().Before(s.takenAt) && held >= s.running
	for _, c := range connections {
		workers = append(workers, s.worker(c, caughtUp))
	}
	return workers, held
}

func (s *queryState) connections() []*connection {
	var found []*connection
	for _, q := range s.selection.queues {
		found = append(found, s.reading.byQueue[q.name]...)
	}
	for _, c := range s.reading.onUnknownQueue {
		if !s.empty || s.polls(c) {
			found = append(found, c)
		}
	}
	// A pod is busy whichever of its connections holds a job.
	peers := map[string]bool{}
	for _, c := range found {
		peers[c.peer] = true
	}
	for peer := range peers {
		found = append(found, s.reading.holdersByPeer[peer]...)
	}
	slices.SortFunc(found, func(a, b *connection) int { return cmp.Compare(a.name, b.name) })
	return slices.Compact(found)
}

// onSelectedQueue reports whether the channel consumes, or lately consumed, from a selected queue.
func (s *queryState) onSelectedQueue(ch *channel) bool {
	for name := range ch.queues {
		if s.selection.has(name) {
			return true
		}
	}
	return false
}

// knownIdle reports whether the queues' counts rule out the messages that the channel's older statistics show.
func (s *queryState) knownIdle(ch *channel) bool {
	for name := range ch.queues {
		q := s.queues[name]
		if q == nil || !q.empty() {
			return false
		}
		// Only the selected queues are sure to have been read lately.
		newerThanChannels := q.live() && !q.readAt.Before(s.reading.at)
		if !newerThanChannels && !s.selection.has(name) {
			return false
		}
	}
	return !ch.onUnknownQueue()
}

func (s *queryState) worker(c *connection, caughtUp bool) scalers.Worker {
	w := scalers.Worker{ID: c.name, Address: c.address(), Label: c.label}
	s.addSubscriptions(&w, c)
	if s.polls(c) {
		w.Listening, w.Slots = true, 0
	}
	var selected, other int
	for _, ch := range c.channels {
		mayHoldSelected := !s.empty && (s.onSelectedQueue(ch) || ch.onUnknownQueue())
		if mayHoldSelected {
			selected += ch.unacked
			settled := caughtUp && ch.counted && !s.reading.trueAt().Before(ch.takenAt)
			w.Unsure = w.Unsure || !settled
		} else if !s.knownIdle(ch) {
			other += ch.unacked
		}
	}
	if w.Unsure {
		w.UnsureSince = later(c.knownAt(), s.selection.emptyAt)
	}
	if selected > 0 {
		w.Jobs = append(w.Jobs, c.holding.job(selected, true))
	}
	if other > 0 {
		w.Jobs = append(w.Jobs, c.holding.job(other, false))
	}
	if len(w.Jobs) == 0 {
		// The connection holds nothing, so reset its job age, even if the statistics never show the pause.
		c.holding.firstSeen, c.holding.atFirstReading = time.Now(), false
		c.holding.earliest = later(c.holding.earliest, earlier(s.countedAt, c.knownAt()))
	}
	return w
}

// addSubscriptions sums up the connection's consumers of the selected queues.
func (s *queryState) addSubscriptions(w *scalers.Worker, c *connection) {
	unlimited := false
	for _, ch := range c.channels {
		for _, consumer := range ch.consumers {
			if !s.selection.has(consumer.Queue) {
				continue
			}
			w.Listening = true
			w.Prefetches = w.Prefetches || !consumer.AutoAck && consumer.Prefetch != 1
			w.AutoAck = w.AutoAck || consumer.AutoAck
			unlimited = unlimited || consumer.Prefetch == 0
			w.Slots += consumer.Prefetch
		}
	}
	if unlimited || w.AutoAck {
		w.Slots = 0
	}
}

func (p holdingPeriod) job(count int, selected bool) scalers.Job {
	return scalers.Job{
		Count: count, Selected: selected,
		Started: p.firstSeen, Earliest: p.earliest, Earlier: p.atFirstReading, Renewed: p.lastDelivery,
	}
}

// A shortfall is a stretch of time in which the channels have held fewer messages
// than the queues say are unacked. That is normal while the statistics catch up. If
// the channels stay below even the queues' lowest count, a consumer is hidden.
type shortfall struct {
	since  time.Time
	lowest int
}

// observe says what cannot be traced, once the shortfall has outlasted the statistics' lag.
func (s *shortfall) observe(running, held int, now time.Time, reading *channelReading) string {
	if !s.since.IsZero() {
		s.lowest = min(s.lowest, running)
	}
	switch {
	case held >= running:
		*s = shortfall{}
	case s.since.IsZero() || held >= s.lowest:
		*s = shortfall{now, running}
	case reading.trueAt().Sub(s.since) > traceInterval:
		return fmt.Sprintf("the queues have %d unacked messages, but the channels that RabbitMQ shows hold only %d", running, held)
	}
	return ""
}
