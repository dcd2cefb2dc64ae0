package testbed

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A Vhost is a test's own part of a RabbitMQ.
type Vhost struct {
	Broker *RabbitMQ
	Name   string
	// User and Password are a login with the least rights that busyhold needs
	// for everything: the monitoring tag, and permission for nothing.
	User, Password string

	tb        testing.TB
	publisher *amqp.Channel
}

var rabbitNames atomic.Int64

// NewVhost creates a vhost whose name needs escaping.
func (r *RabbitMQ) NewVhost(tb testing.TB) *Vhost {
	tb.Helper()
	return r.Vhost(tb, fmt.Sprint("jobs/", rabbitNames.Add(1)))
}

// Vhost creates the named vhost, unless it exists.
func (r *RabbitMQ) Vhost(tb testing.TB, name string) *Vhost {
	tb.Helper()
	v := &Vhost{Broker: r, Name: name, Password: "rabbit-s3cret", tb: tb}
	r.API(tb, http.MethodPut, JSON{}, "vhosts", name)
	v.permit("guest", ".*")
	v.User = v.AddUser("monitoring")
	return v
}

// AddUser creates a user with the vhost's password, the tags, and permission for nothing in it.
func (v *Vhost) AddUser(tags string) (name string) {
	v.tb.Helper()
	name = fmt.Sprint("user-", rabbitNames.Add(1))
	v.Broker.API(v.tb, http.MethodPut, JSON{"password": v.Password, "tags": tags}, "users", name)
	v.permit(name, "^$")
	return name
}

func (v *Vhost) permit(user, pattern string) {
	v.tb.Helper()
	v.Broker.API(v.tb, http.MethodPut, JSON{"configure": pattern, "write": pattern, "read": pattern}, "permissions", v.Name, user)
}

// Metadata returns the keys of a trigger that reach the vhost over AMQP and HTTP. It selects no queue.
func (v *Vhost) Metadata() Metadata {
	return Metadata{
		"source":        "rabbitmq",
		"url":           v.URL(v.Broker.AMQP),
		"managementUrl": "http://" + v.Broker.Management,
		"vhost":         v.Name,
		"timeout":       "20s", // a shared broker on a busy machine can be slower than the default allows
	}
}

// URL returns an AMQP URL with the vhost's login, for the broker's address or a proxy's.
func (v *Vhost) URL(addr string) string {
	return fmt.Sprintf("amqp://%s:%s@%s", v.User, v.Password, addr)
}

// Declare creates a durable queue of the type classic, quorum or stream.
func (v *Vhost) Declare(queue, kind string, arguments ...amqp.Table) {
	v.tb.Helper()
	table := amqp.Table{"x-queue-type": kind}
	for _, more := range arguments {
		maps.Copy(table, more)
	}
	_, err := v.channel().QueueDeclare(queue, true, false, false, false, table)
	must(v.tb, err)
}

// Delete removes a queue with its messages.
func (v *Vhost) Delete(queue string) {
	v.tb.Helper()
	_, err := v.channel().QueueDelete(queue, false, false, false)
	must(v.tb, err)
}

// Purge removes a queue's ready messages.
func (v *Vhost) Purge(queue string) {
	v.tb.Helper()
	_, err := v.channel().QueuePurge(queue, false)
	must(v.tb, err)
}

// Publish sends n persistent messages to a queue, and waits until the broker has them.
func (v *Vhost) Publish(queue string, n int) {
	v.tb.Helper()
	// Background traffic may be publishing at the moment when its test ends.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(v.tb.Context()), Patience)
	defer cancel()
	for range n {
		message := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte("job")}
		confirmation, err := v.channel().PublishWithDeferredConfirm("", queue, false, false, message)
		must(v.tb, err)
		if acked, err := confirmation.WaitContext(ctx); !acked {
			v.tb.Fatalf("publishing to %q was not confirmed: %v", queue, err)
		}
	}
}

// channel connects again after the broker has been restarted.
func (v *Vhost) channel() *amqp.Channel {
	v.tb.Helper()
	if v.publisher == nil || v.publisher.IsClosed() {
		v.publisher = v.open(ConsumerOptions{Name: "publisher"})
		must(v.tb, v.publisher.Confirm(false))
	}
	return v.publisher
}

func (v *Vhost) open(opts ConsumerOptions) *amqp.Channel {
	v.tb.Helper()
	_, channel := v.connect(opts)
	return channel
}

func (v *Vhost) connect(opts ConsumerOptions) (*amqp.Connection, *amqp.Channel) {
	v.tb.Helper()
	conn, err := opts.dial(v.Broker.AMQP, v.Name)
	must(v.tb, err)
	closeAtEnd(v.tb, conn)
	channel, err := conn.Channel()
	must(v.tb, err)
	return conn, channel
}

// ConsumerOptions say how a [Consumer] connects. All are optional.
type ConsumerOptions struct {
	// Name is its connection's name, and Address the loopback IP that it connects from.
	Name, Address string
	// Prefetch is 1 unless set.
	Prefetch           int
	AutoAck, Exclusive bool
	// Priority has it served before the consumers with less, while it has room.
	Priority int
}

func (o ConsumerOptions) dial(broker, vhost string) (*amqp.Connection, error) {
	dialer := net.Dialer{Timeout: Patience, LocalAddr: &net.TCPAddr{IP: net.ParseIP(cmp.Or(o.Address, "127.0.0.1"))}}
	return amqp.DialConfig("amqp://guest:guest@"+broker, amqp.Config{
		Vhost: vhost, Properties: amqp.Table{"connection_name": o.Name}, Dial: dialer.Dial,
	})
}

func (o ConsumerOptions) consume(channel *amqp.Channel, queue string) (<-chan amqp.Delivery, error) {
	if err := channel.Qos(cmp.Or(o.Prefetch, 1), 0, false); err != nil {
		return nil, err
	}
	return channel.Consume(queue, consumerTag, o.AutoAck, o.Exclusive, false, false, amqp.Table{"x-priority": o.Priority})
}

// A Consumer is a worker with a connection of its own. It holds each message until the test acks it.
type Consumer struct {
	tb         testing.TB
	conn       *amqp.Connection
	channel    *amqp.Channel
	deliveries <-chan amqp.Delivery
}

const consumerTag = "worker"

// Consume starts a consumer.
func (v *Vhost) Consume(queue string, opts ConsumerOptions) *Consumer {
	v.tb.Helper()
	conn, channel := v.connect(opts)
	deliveries, err := opts.consume(channel, queue)
	must(v.tb, err)
	return &Consumer{v.tb, conn, channel, deliveries}
}

// Get takes one message with basic.get, on a connection of its own, and returns the function that acks it.
func (v *Vhost) Get(queue string, opts ConsumerOptions) (finish func()) {
	v.tb.Helper()
	delivery, ok, err := v.open(opts).Get(queue, false)
	if !ok {
		v.tb.Fatalf("got no message from %q: %v", queue, err)
	}
	return func() { must(v.tb, delivery.Ack(false)) }
}

// Take waits for the consumer's next message, and returns the function that acks it.
func (c *Consumer) Take() (finish func()) {
	c.tb.Helper()
	select {
	case delivery, ok := <-c.deliveries:
		if !ok {
			c.tb.Fatal("the consumer was cancelled")
		}
		return func() { must(c.tb, delivery.Ack(false)) }
	case <-time.After(Patience):
		c.tb.Fatalf("the consumer got no message in %v", Patience)
		return nil
	}
}

// Cancel stops new deliveries, as a warm shutdown does. It keeps the messages taken.
func (c *Consumer) Cancel() {
	c.tb.Helper()
	must(c.tb, c.channel.Cancel(consumerTag, false))
}

// ListenForReplies also consumes from a queue with auto-ack, as a client of remote calls does.
func (c *Consumer) ListenForReplies(queue string) {
	c.tb.Helper()
	_, err := c.channel.Consume(queue, "", true, false, false, false, nil)
	must(c.tb, err)
}

// AckNothing acks a message that was never delivered, for which RabbitMQ closes the channel.
func (c *Consumer) AckNothing() {
	c.tb.Helper()
	must(c.tb, c.channel.Ack(math.MaxInt32, false))
}

// AwaitClosed waits until RabbitMQ has closed the channel. The connection stays open.
func (c *Consumer) AwaitClosed(limit time.Duration) {
	c.tb.Helper()
	Eventually(c.tb, limit, "the channel to be closed", func() error {
		if !c.channel.IsClosed() {
			return errors.New("it is open")
		}
		return nil
	})
}

// Disconnect closes the connection.
func (c *Consumer) Disconnect() {
	c.tb.Helper()
	must(c.tb, c.conn.Close())
}

// AwaitConsumers waits until the management API, which is late, shows n consumers and where they connect from.
func (v *Vhost) AwaitConsumers(n int) {
	v.tb.Helper()
	Eventually(v.tb, Patience, fmt.Sprint(n, " consumers in the statistics"), func() error {
		reply := v.Broker.API(v.tb, http.MethodGet, nil, "consumers", v.Name)
		if got := bytes.Count(reply, []byte(`"peer_host":"127.`)); got != n {
			return fmt.Errorf("there are %d", got)
		}
		return nil
	})
}
