package rabbit

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
)

const (
	counterColumns   = "message_stats.deliver_get,message_stats.redeliver,message_stats.get,message_stats.get_no_ack,message_stats.get_empty"
	channelsQuery    = "columns=name,vhost,messages_unacknowledged,connection_details," + counterColumns
	consumersQuery   = "columns=queue,channel_details,ack_required,prefetch_count,exclusive"
	connectionsQuery = "columns=name,vhost,user_provided_name"

	// maxLabel is how much is kept of a connection's label. Any client can choose a long one.
	maxLabel = 512

	// CounterInterval is how often [Counters] are renewed, whatever collect_statistics_interval says.
	CounterInterval = 5 * time.Second
)

// Counters are totals over the life of a channel or a queue.
type Counters struct {
	// Deliveries counts the messages handed out, and Redeliveries those that had been before.
	Deliveries, Redeliveries uint64
	// Polls counts the calls of basic.get, and AutoAckGets those that took a message with no ack to come.
	Polls, AutoAckGets uint64
}

// A ChannelID names a channel and where it comes from.
type ChannelID struct {
	Name, Connection string
	// Peer is the client's IP address, or its hostname under reverse_dns_lookups, or empty.
	Peer string
}

// A Channel is the statistics of one channel.
type Channel struct {
	ChannelID
	// Counted is false, and the rest is zero, until the channel has first reported.
	Counted bool
	Unacked int
	Counters
}

// A Consumer is the subscription of a channel to a queue.
type Consumer struct {
	Channel ChannelID
	Queue   string
	AutoAck bool
	// Exclusive is set if the queue accepts no other consumer.
	Exclusive bool
	// Prefetch is 0 if there is no limit.
	Prefetch int
}

// A Connection has the Name that RabbitMQ gave it, and the Label that its client did.
type Connection struct{ Name, Label string }

// A User is the one that the client logs in as.
type User struct {
	// Monitors is set if it is shown the channels, consumers and connections of other users.
	Monitors bool
}

// Channels lists the vhost's channels.
func (c *Client) Channels(ctx context.Context) ([]Channel, error) {
	return getList[channelRow](ctx, c, channelsQuery, "vhosts", c.vhost, "channels")
}

// Consumers lists the vhost's consumers.
func (c *Client) Consumers(ctx context.Context) ([]Consumer, error) {
	return getList[consumerRow](ctx, c, consumersQuery, "consumers", c.vhost)
}

// Connections lists the vhost's connections.
func (c *Client) Connections(ctx context.Context) ([]Connection, error) {
	return getList[connectionRow](ctx, c, connectionsQuery, "vhosts", c.vhost, "connections")
}

// User asks what the client's user may see.
func (c *Client) User(ctx context.Context) (User, error) {
	return getOne[userRow](ctx, c, "", "whoami")
}

// channelID fills in what the statistics lack for a new channel, whose name is "CONNECTION (NUMBER)".
func channelID(name, connection, peer string) ChannelID {
	prefix := name
	if i := strings.LastIndex(name, " ("); i > 0 {
		prefix = name[:i]
	}
	if peer == "undefined" || peer == "unknown" {
		peer = ""
	}
	return ChannelID{Name: name, Connection: cmp.Or(connection, prefix), Peer: peer}
}

type messageStats struct {
	Deliveries   uint64 `json:"deliver_get"`
	Redeliveries uint64 `json:"redeliver"`
	Gets         uint64 `json:"get"`
	AutoAckGets  uint64 `json:"get_no_ack"`
	EmptyGets    uint64 `json:"get_empty"`

	DeliveryDetails optional[struct {
		Rate float32 `json:"rate"`
	}] `json:"deliver_get_details"`
}

func (s messageStats) counters() Counters {
	return Counters{
		Deliveries: s.Deliveries, Redeliveries: s.Redeliveries,
		Polls: s.Gets + s.AutoAckGets + s.EmptyGets, AutoAckGets: s.AutoAckGets,
	}
}

type channelRow struct {
	Name       string           `json:"name"`
	Vhost      string           `json:"vhost"`
	Unacked    optional[uint32] `json:"messages_unacknowledged"`
	Connection optional[struct {
		Name     optional[string] `json:"name"`
		PeerHost optional[string] `json:"peer_host"`
	}] `json:"connection_details"`
	Stats optional[messageStats] `json:"message_stats"`
}

func (r channelRow) parse(vhost string) (Channel, error) {
	connection := r.Connection.value
	return Channel{
		ChannelID: channelID(r.Name, connection.Name.value, connection.PeerHost.value),
		Counted:   r.Unacked.ok, Unacked: int(r.Unacked.value), Counters: r.Stats.value.counters(),
	}, checkRow(r.Name, r.Vhost, vhost)
}

type consumerRow struct {
	Queue struct {
		Name  string `json:"name"`
		Vhost string `json:"vhost"`
	} `json:"queue"`
	Channel optional[struct {
		Name       optional[string] `json:"name"`
		Connection optional[string] `json:"connection_name"`
		PeerHost   optional[string] `json:"peer_host"`
	}] `json:"channel_details"`
	AckRequired optional[bool]   `json:"ack_required"`
	Prefetch    optional[uint16] `json:"prefetch_count"`
	Exclusive   optional[bool]   `json:"exclusive"`
}

func (r consumerRow) parse(vhost string) (Consumer, error) {
	channel := r.Channel.value
	return Consumer{
		Channel: channelID(channel.Name.value, channel.Connection.value, channel.PeerHost.value),
		Queue:   r.Queue.Name, AutoAck: r.AckRequired.ok && !r.AckRequired.value, Prefetch: int(r.Prefetch.value),
		Exclusive: r.Exclusive.value,
	}, checkRow(r.Queue.Name, r.Queue.Vhost, vhost)
}

type connectionRow struct {
	Name  string           `json:"name"`
	Vhost string           `json:"vhost"`
	Label optional[string] `json:"user_provided_name"`
}

func (r connectionRow) parse(vhost string) (Connection, error) {
	label := r.Label.value[:min(len(r.Label.value), maxLabel)]
	return Connection{Name: r.Name, Label: strings.Clone(label)}, checkRow(r.Name, r.Vhost, vhost)
}

type userRow struct {
	Tags optional[[]string] `json:"tags"`
}

func (r userRow) parse(string) (User, error) {
	return User{Monitors: slices.Contains(r.Tags.value, "monitoring") || slices.Contains(r.Tags.value, "administrator")}, nil
}
