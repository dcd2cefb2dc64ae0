package rabbitmq

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/busyhold/busyhold/internal/transport/rabbit"
)

// A channelReading is one reading of the vhost's connections, channels and
// consumers, with what earlier readings add to it. The zero value is no reading.
type channelReading struct {
	at          time.Time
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
	consumers []rabbit.Consumer
	// queues are those whose messages it may hold, each with the last time that it had a consumer there.
	queues map[string]time.Time
	// polls is set if it uses basic.get, for which the statistics name no queue.
	polls bool

	// counted is false for a channel that has consumers but no statistics:
	// one that is new, or that speaks another protocol.
	counted    bool
	unacked    int
	deliveries uint64
	// gotDelivery is set if it has been given a message since the reading before.
	gotDelivery bool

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
	return r.at.Add(-statsLag)
}

// next builds the reading that follows r.
func (r *channelReading) next(reply traceReply, at time.Time) *channelReading {
	next := &channelReading{
		at:             at,
		connections:    map[string]*connection{},
		channels:       map[string]*channel{},
		byQueue:        map[string][]*connection{},
		holdersByPeer:  map[string][]*connection{},
		consumerCounts: map[string]int{},
		clients:        map[string]bool{},
	}
	for _, row := range reply.channels {
		ch := next.channel(row.ChannelID)
		ch.counted, ch.unacked, ch.deliveries, ch.polls = row.Counted, row.Unacked, row.Deliveries, row.Polls > 0
	}
	for _, row := range reply.consumers {
		ch := next.channel(row.Channel)
		ch.consumers = append(ch.consumers, row)
		ch.queues[row.Queue] = at
		next.consumerCounts[row.Queue]++
	}
	for name, ch := range next.channels {
		ch.changedAt, ch.takenAt = at, at
		if before := r.channels[name]; before != nil {
			ch.carryOver(before, at)
		} else {
			ch.gotDelivery, ch.knownAt = ch.deliveries > 0, r.trueAt()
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
	ch, known := r.channels[id.Name]
	if known && r.connections[id.Connection] == nil {
		return ch
	}
	c := r.connections[id.Connection]
	if c == nil {
		c = &connection{name: id.Connection}
		r.connections[id.Connection] = c
	}
	c.peer = cmp.Or(c.peer, id.Peer)
	if !known {
		ch = &channel{queues: map[string]time.Time{}}
		r.channels[id.Name] = ch
		c.channels = append(c.channels, ch)
	}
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
func (ch *channel) carryOver(before *channel, at time.Time) {
	ch.gotDelivery, ch.knownAt = ch.deliveries > before.deliveries, before.knownAt
	mayHaveTaken := ch.gotDelivery || ch.unacked > before.unacked || len(ch.consumers) != len(before.consumers)
	if !mayHaveTaken {
		ch.takenAt = before.takenAt
		if ch.unacked == before.unacked {
			ch.changedAt = before.changedAt
		}
	}
	// A cancelled consumer leaves the statistics at once, but its channel keeps the messages.
	for name, consumedAt := range before.queues {
		if _, stillConsumes := ch.queues[name]; stillConsumes {
			continue
		}
		statsMayTrail := at.Sub(later(consumedAt, ch.changedAt)) < statsLag
		if ch.unacked > 0 || statsMayTrail {
			ch.queues[name] = consumedAt
		}
	}
}

// onUnknownQueue reports whether the channel may hold messages of a queue that the statistics do not name.
func (ch *channel) onUnknownQueue() bool { return ch.polls || ch.unacked > 0 && len(ch.queues) == 0 }

func (c *connection) holds() bool {
	return slices.ContainsFunc(c.channels, func(ch *channel) bool { return ch.unacked > 0 })
}

func (c *connection) gotDelivery() bool {
	return slices.ContainsFunc(c.channels, func(ch *channel) bool { return ch.gotDelivery })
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
