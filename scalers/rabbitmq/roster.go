package rabbitmq

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/busyhold/busyhold/internal/transport/rabbit"
)

// A roster is one reading of the vhost's connections, with what earlier ones add to it.
type roster struct {
	at          time.Time
	connections map[string]*connection
	channels    map[string]*channel

	// byQueue holds the connections that consume, or lately consumed, from a queue.
	byQueue map[string][]*connection
	// consumers counts those that each queue has now.
	consumers map[string]int
	// roaming connections have a channel that may be on any queue.
	roaming []*connection
	// holders are the connections that hold messages, by their peer.
	holders map[string][]*connection
	// clients holds every connection's address and name, and never changes once the reading is built.
	clients map[string]bool
}

// trueAt is the earliest moment that the reading can describe, or zero if there is no reading.
func (r *roster) trueAt() time.Time {
	if r.at.IsZero() {
		return time.Time{}
	}
	return r.at.Add(-statsLag)
}

type connection struct {
	name, peer, label string
	channels          []*channel
	// since is when it was first seen holding messages after its last break.
	// It is earlier if it held them already at the first reading.
	since   time.Time
	earlier bool
	// earliest is the earliest that it can have begun to hold them, or zero if unknown.
	earliest time.Time
	// fedAt is when it was last seen to have been delivered a message.
	fedAt time.Time
}

type channel struct {
	consumers []rabbit.Consumer
	// queues holds when each queue was last seen to be one that the channel could hold messages of.
	queues map[string]time.Time
	// gets is set if it uses basic.get, which names no queue in the statistics.
	gets bool

	// counted is unset for a channel that has consumers but no statistics:
	// one that is new, or that speaks another protocol.
	counted bool
	// knownAt is the earliest moment that its last statistics can describe. If it has
	// had none, it is when it was last known not to exist, or zero.
	knownAt   time.Time
	unacked   int
	delivered uint64
	// fed is set if it has been delivered something since the reading before.
	fed bool
	// takenAt is the last change that was not just an ack.
	changedAt, takenAt time.Time
}

func (c *channel) roams() bool { return c.gets || c.unacked > 0 && len(c.queues) == 0 }

func (c *connection) holds() bool {
	return slices.ContainsFunc(c.channels, func(ch *channel) bool { return ch.unacked > 0 })
}

// knownAt is the earliest moment that the statistics of its channels can describe.
func (c *connection) knownAt() time.Time {
	return slices.MinFunc(c.channels, func(a, b *channel) int { return a.knownAt.Compare(b.knownAt) }).knownAt
}

// turnedOver reports whether a connection with room for one message has been given another.
func (c *connection) turnedOver() bool {
	slots, fed := 0, false
	for _, ch := range c.channels {
		if ch.roams() || len(ch.queues) > len(ch.consumers) {
			return false
		}
		for _, consumer := range ch.consumers {
			if consumer.Prefetch != 1 {
				return false
			}
			slots++
		}
		fed = fed || ch.fed
	}
	return slots == 1 && fed
}

// next returns the roster that follows r.
func (r *roster) next(reply traceReply, at time.Time) *roster {
	next := &roster{
		at:          at,
		connections: map[string]*connection{},
		channels:    map[string]*channel{},
		byQueue:     map[string][]*connection{},
		consumers:   map[string]int{},
		holders:     map[string][]*connection{},
		clients:     map[string]bool{},
	}
	for _, row := range reply.channels {
		ch := next.channel(row.Name, row.Connection, row.Peer)
		ch.counted, ch.unacked = row.Counted, row.Unacked
		ch.delivered, ch.gets = row.Deliveries, row.Polls > 0
	}
	for _, row := range reply.consumers {
		ch := next.channel(row.Channel.Name, row.Channel.Connection, row.Channel.Peer)
		ch.consumers = append(ch.consumers, row)
		ch.queues[row.Queue] = at
		next.consumers[row.Queue]++
	}
	for name, ch := range next.channels {
		before := r.channels[name]
		ch.follow(before, at)
		switch {
		case ch.counted:
			ch.knownAt = next.trueAt()
		case before != nil:
			ch.knownAt = before.knownAt
		default:
			ch.knownAt = r.trueAt()
		}
	}
	for _, name := range slices.Sorted(maps.Keys(next.connections)) {
		c := next.connections[name]
		c.label, c.since, c.earlier = reply.labels[name], at, r.at.IsZero()
		before := r.connections[name]
		switch {
		case before == nil:
			c.earliest = r.trueAt()
		case before.holds() && !c.turnedOver():
			c.since, c.earliest, c.earlier, c.fedAt = before.since, before.earliest, before.earlier, before.fedAt
		default:
			c.earliest = before.knownAt()
		}
		if slices.ContainsFunc(c.channels, func(ch *channel) bool { return ch.fed }) {
			c.fedAt = at
		}
		next.index(c)
	}
	return next
}

func (r *roster) channel(name, connectionName, peer string) *channel {
	c := r.connections[connectionName]
	if c == nil {
		c = &connection{name: connectionName}
		r.connections[connectionName] = c
	}
	c.peer = cmp.Or(c.peer, peer)
	ch := r.channels[name]
	if ch == nil {
		ch = &channel{queues: map[string]time.Time{}}
		r.channels[name] = ch
		c.channels = append(c.channels, ch)
	}
	return ch
}

// follow carries over what the reading before knew of the channel, if anything.
func (c *channel) follow(before *channel, at time.Time) {
	c.changedAt, c.takenAt = at, at
	if before == nil {
		c.fed = c.delivered > 0
		return
	}
	c.fed = c.delivered > before.delivered
	if c.unacked <= before.unacked && !c.fed && len(c.consumers) == len(before.consumers) {
		c.takenAt = before.takenAt
		if c.unacked == before.unacked {
			c.changedAt = before.changedAt
		}
	}
	// A cancelled consumer leaves the statistics at once, and keeps its messages.
	for name, seen := range before.queues {
		if _, current := c.queues[name]; !current && (c.unacked > 0 || at.Sub(later(seen, c.changedAt)) < statsLag) {
			c.queues[name] = seen
		}
	}
}

func (r *roster) index(c *connection) {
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
	if slices.ContainsFunc(c.channels, (*channel).roams) {
		r.roaming = append(r.roaming, c)
	}
	if c.peer != "" && c.holds() {
		r.holders[c.peer] = append(r.holders[c.peer], c)
	}
}

// address is the peer's IP, or empty where reverse_dns_lookups has put a name in its place.
func (c *connection) address() string {
	ip, err := netip.ParseAddr(c.peer)
	if err != nil {
		return ""
	}
	return ip.Unmap().String()
}
