package rabbitmq

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers/internal/rabbit"
)

// maxCancelled bounds the cancelled consumers that a reading remembers.
const maxCancelled = 10_000

// A channelReading is one reading of the vhost's connections, channels and
// consumers, with what earlier readings add to it. The zero value is no reading.
type channelReading struct {
	at time.Time
	// lag is how old its statistics can have been by then.
	lag time.Duration

	connections map[string]*connection
	channels    map[string]*channel

	// byQueue holds the connections that consume, or lately consumed, from each queue.
	byQueue map[string][]*connection
	// onUnknownQueue holds the connections with a channel that may be on any queue.
	onUnknownQueue []*connection
	// holdersByPeer holds the connections that have unacked messages.
	holdersByPeer  map[string][]*connection
	consumerCounts map[string]int // by queue
	// clients holds every connection's address and label. Snapshots share it.
	clients map[string]bool
	// cancelled counts the queues that channels are remembered to have left.
	cancelled int
}

type connection struct {
	name, peer, label string
	channels          []*channel
	// holding is set up anew whenever the connection is seen to hold nothing.
	holding holdingPeriod
}

// A holdingPeriod is a time in which a connection has had unacked messages without
// a pause. RabbitMQ does not date messages, so it stands for the age of a job.
type holdingPeriod struct {
	// It began between earliest, which is zero if unknown, and firstSeen.
	earliest, firstSeen time.Time
	// atFirstReading is set if it had begun before this source first read the channels.
	atFirstReading bool
	lastDelivery   time.Time
}

type channel struct {
	connection *connection
	consumers  []rabbit.Consumer
	// queues are those whose messages it may hold, each with the last time that it had a consumer there.
	queues map[string]time.Time
	// lostQueues is set if some of them had to be forgotten.
	lostQueues bool

	// counted is false for a channel that has consumers but no statistics:
	// one that is new, or that speaks another protocol.
	counted  bool
	unacked  int
	counters rabbit.Counters
	// newDeliveries is how many messages it has been given since the reading before.
	newDeliveries int
	// polledAt is when its count of basic.get was last seen to rise.
	polledAt time.Time

	// knownAt is the earliest moment that its last statistics can describe. If it has
	// had none, it is when it was last known not to exist, or zero.
	knownAt time.Time
	// changedAt is the last change in its statistics, and takenAt the last that was not just an ack.
	changedAt, takenAt time.Time
}

// trueAt is the earliest moment that the reading can describe, or zero if there is no reading.
func (r *channelReading) trueAt() time.Time {
	if r.at.IsZero() {
		return time.Time{}
	}
	return r.at.Add(-r.lag)
}

// next builds the reading that follows r.
func (r *channelReading) next(reply traceReply, at time.Time, lag time.Duration) *channelReading {
	next := &channelReading{
		at:             at,
		lag:            lag,
		connections:    map[string]*connection{},
		channels:       map[string]*channel{},
		byQueue:        map[string][]*connection{},
		holdersByPeer:  map[string][]*connection{},
		consumerCounts: map[string]int{},
		clients:        map[string]bool{},
	}
	for _, row := range reply.channels {
		ch := next.channel(row.ChannelID)
		ch.counted, ch.unacked, ch.counters = row.Counted, row.Unacked, row.Counters
	}
	for _, row := range reply.consumers {
		ch := next.channel(row.Channel)
		ch.consumers = append(ch.consumers, row)
		ch.queues[row.Queue] = at
		next.consumerCounts[row.Queue]++
	}
	for name, ch := range next.channels {
		ch.changedAt, ch.takenAt, ch.polledAt = at, at, at
		if before := r.channels[name]; before != nil {
			next.carryOver(ch, before)
		} else {
			ch.newDeliveries, ch.knownAt = increase(0, ch.counters.Deliveries), r.trueAt()
		}
		if ch.counted {
			ch.knownAt = next.trueAt()
		}
	}
	for _, name := range slices.Sorted(maps.Keys(next.connections)) {
		c := next.connections[name]
		c.label, c.holding = reply.labels[name], r.holdingPeriod(c, at)
		if c.gotDelivery() {
			c.holding.lastDelivery = at
		}
		next.index(c)
	}
	return next
}

// channel finds or adds a channel, and its connection.
func (r *channelReading) channel(id rabbit.ChannelID) *channel {
	ch := r.channels[id.Name]
	if ch == nil {
		c := r.connections[id.Connection]
		if c == nil {
			c = &connection{name: id.Connection}
			r.connections[c.name] = c
		}
		ch = &channel{connection: c, queues: map[string]time.Time{}}
		r.channels[id.Name], c.channels = ch, append(c.channels, ch)
	}
	ch.connection.peer = cmp.Or(ch.connection.peer, id.Peer)
	return ch
}

// holdingPeriod dates the messages of c, a connection of the reading that follows r.
func (r *channelReading) holdingPeriod(c *connection, at time.Time) holdingPeriod {
	before := r.connections[c.name]
	if before == nil {
		return holdingPeriod{earliest: r.trueAt(), firstSeen: at, atFirstReading: r.at.IsZero()}
	}
	// With room for only one message, a delivery means that the one before it was acked.
	startedAnother := c.gotDelivery() && c.hasOneSlot()
	if before.holds() && !startedAnother {
		return before.holding
	}
	return holdingPeriod{earliest: before.knownAt(), firstSeen: at}
}

func (r *channelReading) index(c *connection) {
	for _, name := range []string{cmp.Or(c.address(), c.peer), c.label} {
		if name != "" {
			r.clients[name] = true
		}
	}
	for _, ch := range c.channels {
		for name := range ch.queues {
			if known := r.byQueue[name]; len(known) == 0 || known[len(known)-1] != c {
				r.byQueue[name] = append(known, c)
			}
		}
	}
	if slices.ContainsFunc(c.channels, (*channel).onUnknownQueue) {
		r.onUnknownQueue = append(r.onUnknownQueue, c)
	}
	if c.peer != "" && c.holds() {
		r.holdersByPeer[c.peer] = append(r.holdersByPeer[c.peer], c)
	}
}

// carryOver adds what the reading before knew of the channel.
func (r *channelReading) carryOver(ch, before *channel) {
	ch.newDeliveries = increase(before.counters.Deliveries, ch.counters.Deliveries)
	ch.knownAt, ch.lostQueues = before.knownAt, before.lostQueues
	if ch.counters.Polls <= before.counters.Polls {
		ch.polledAt = before.polledAt
	}
	mayHaveTaken := ch.newDeliveries > 0 || ch.unacked > before.unacked || len(ch.consumers) != len(before.consumers)
	if !mayHaveTaken {
		ch.takenAt = before.takenAt
		if ch.unacked == before.unacked {
			ch.changedAt = before.changedAt
		}
	}
	// A cancelled consumer leaves the statistics at once, but its channel keeps the messages.
	for name, consumedAt := range before.queues {
		_, stillConsumes := ch.queues[name]
		knownEmpty := ch.unacked == 0 && !r.trueAt().Before(later(consumedAt, ch.changedAt))
		switch {
		case stillConsumes || knownEmpty:
		case r.cancelled == maxCancelled:
			ch.lostQueues = true
		default:
			ch.queues[name] = consumedAt
			r.cancelled++
		}
	}
}

// hasPollers reports whether some channel is using basic.get.
func (r *channelReading) hasPollers() bool {
	return slices.ContainsFunc(r.onUnknownQueue, r.isPoller)
}

// isPoller reports whether the connection has lately used basic.get, or may be busy with a message that it got so.
func (r *channelReading) isPoller(c *connection) bool {
	return slices.ContainsFunc(c.channels, func(ch *channel) bool {
		return ch.counters.Polls > 0 && (ch.unacked > 0 || r.at.Sub(ch.polledAt) < pollerMemory)
	})
}

// onUnknownQueue reports whether the channel may hold messages of a queue that the statistics do not name.
func (ch *channel) onUnknownQueue() bool {
	// The statistics name no queue for basic.get.
	if ch.counters.Polls > 0 || ch.lostQueues {
		return true
	}
	return ch.unacked > 0 && len(ch.queues) == 0
}

func (c *connection) holds() bool {
	return slices.ContainsFunc(c.channels, func(ch *channel) bool { return ch.unacked > 0 })
}

func (c *connection) gotDelivery() bool {
	return slices.ContainsFunc(c.channels, func(ch *channel) bool { return ch.newDeliveries > 0 })
}

// knownAt is the earliest moment that the statistics of its channels can describe.
func (c *connection) knownAt() time.Time {
	return slices.MinFunc(c.channels, func(a, b *channel) int { return a.knownAt.Compare(b.knownAt) }).knownAt
}

// hasOneSlot reports whether the connection can hold just one message at a time.
func (c *connection) hasOneSlot() bool {
	var consumers []rabbit.Consumer
	for _, ch := range c.channels {
		hasCancelledConsumer := len(ch.queues) > len(ch.consumers)
		if hasCancelledConsumer || ch.onUnknownQueue() {
			return false
		}
		consumers = append(consumers, ch.consumers...)
	}
	return len(consumers) == 1 && consumers[0].Prefetch == 1
}

// address is the peer's IP, or empty where reverse_dns_lookups has put a name in its place.
func (c *connection) address() string {
	ip, err := netip.ParseAddr(c.peer)
	if err != nil {
		return ""
	}
	return ip.Unmap().String()
}
