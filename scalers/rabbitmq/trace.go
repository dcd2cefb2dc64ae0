package rabbitmq

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers/internal/rabbit"
)

const (
	// traceInterval is how often the channels are read, unless that takes more than traceShare of a broker's core.
	traceInterval = 2 * time.Second
	traceShare    = 0.005
	// overviewInterval is how soon a change to the cluster's size or to the user's tags is noticed.
	overviewInterval = 30 * time.Second
)

var (
	errNotTraced = errors.New("they have not been read yet")
	errNoTag     = errors.New(`the RabbitMQ user lacks the "monitoring" tag, so it is not shown other users' channels`)
)

// A tracer follows which connections consume from which queues, and what they hold.
type tracer struct {
	api        *rabbit.Client
	background *rabbit.Background

	call rabbit.Call[traceReply]
	cost rabbit.CostMeter
	// reading is the last that succeeded, and err is why the one after it failed.
	reading *channelReading
	err     error

	traceContext
}

// A traceContext is what seldom changes between readings.
type traceContext struct {
	// user and overview were read at overviewAt.
	user       rabbit.User
	overview   rabbit.Overview
	overviewAt time.Time
	// labels holds the name that each connection's client gave it.
	labels map[string]string
}

type traceReply struct {
	channels  []rabbit.Channel
	consumers []rabbit.Consumer
	traceContext
}

func newTracer(api *rabbit.Client, background *rabbit.Background) *tracer {
	return &tracer{api: api, background: background, reading: &channelReading{}, err: errNotTraced}
}

func (t *tracer) interval() time.Duration {
	return max(traceInterval, rabbit.Interval(t.cost.Cost(), traceShare))
}

// startIfDue starts a reading if one is due, and reports whether it started the very first.
func (t *tracer) startIfDue() (first bool) {
	interval := t.interval()
	if errors.Is(t.err, rabbit.ErrNoStats) || errors.Is(t.err, rabbit.ErrTooLarge) {
		interval = overviewInterval
	}
	if !t.call.Due(interval) {
		return false
	}
	first = t.call.Started().IsZero()
	known := t.traceContext
	t.call.Start(t.background, func(ctx context.Context) (traceReply, error) { return readChannels(ctx, t.api, known) })
	return first
}

// readChannels reads the vhost's channels and consumers. Connections are read
// only when one is not in labels, because a label never changes.
func readChannels(ctx context.Context, api *rabbit.Client, known traceContext) (reply traceReply, err error) {
	reply.traceContext = known
	if time.Since(known.overviewAt) >= overviewInterval {
		reply.overviewAt = time.Now()
		if reply.user, err = api.User(ctx); err != nil {
			return reply, err
		}
		if reply.overview, err = api.Overview(ctx); err != nil {
			return reply, err
		}
	}
	if reply.channels, err = api.Channels(ctx); err != nil {
		return reply, err
	}
	if reply.consumers, err = api.Consumers(ctx); err != nil {
		return reply, err
	}
	if !reply.hasNewConnection() {
		return reply, nil
	}
	connections, err := api.Connections(ctx)
	reply.labels = make(map[string]string, len(connections))
	for _, c := range connections {
		reply.labels[c.Name] = c.Label
	}
	return reply, err
}

func (r traceReply) hasNewConnection() bool {
	isNew := func(id rabbit.ChannelID) bool {
		_, known := r.labels[id.Connection]
		return !known
	}
	return slices.ContainsFunc(r.channels, func(ch rabbit.Channel) bool { return isNew(ch.ChannelID) }) ||
		slices.ContainsFunc(r.consumers, func(c rabbit.Consumer) bool { return isNew(c.Channel) })
}

// collect takes in a reading that has ended, and reports whether there is a new one.
func (t *tracer) collect(statsInterval time.Duration) bool {
	got, ok := t.call.Collect()
	if !ok {
		t.dropStaleReading()
		return false
	}
	t.err = got.Err
	if got.Err != nil {
		return false
	}
	reply := got.Value
	t.traceContext = reply.traceContext
	t.cost.Record(got.Took, len(reply.channels)+len(reply.consumers))
	t.reading = t.reading.next(reply, t.call.Started(), statsLag(statsInterval))
	return true
}

// dropStaleReading forgets workers that the broker no longer reports on, so that they keep no workload awake.
func (t *tracer) dropStaleReading() {
	if t.reading.at.IsZero() || time.Since(t.reading.at) <= t.interval()+rabbit.RequestTimeout {
		return
	}
	t.reading = &channelReading{}
	if t.err == nil {
		t.err = rabbit.ErrOverdue
	}
}

// trouble says why the reading may lack workers, and is empty if it has them all.
func (t *tracer) trouble() string {
	if t.err != nil {
		return "cannot tell which channels hold messages: " + t.err.Error()
	}
	if !t.user.Monitors {
		return errNoTag.Error()
	}
	return ""
}
