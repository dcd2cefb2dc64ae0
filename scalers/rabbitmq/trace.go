package rabbitmq

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/busyhold/busyhold/internal/transport/rabbit"
)

const (
	// tracePeriod is how often the channels are read, unless that takes more than traceShare.
	tracePeriod = 2 * time.Second
	traceShare  = 0.005
	// statsLag is how late a channel's statistics can be, with a margin.
	statsLag = 11 * time.Second
	// tagsPeriod is how soon a change to the user's tags is noticed.
	tagsPeriod = 30 * time.Second
)

var (
	errNotTraced = errors.New("they have not been read yet")
	errNoTag     = errors.New(`the RabbitMQ user lacks the "monitoring" tag, so it is not shown other users' channels`)
)

// A tracer follows which connections consume from which queues, and what they hold.
type tracer struct {
	api *rabbit.Client
	bg  *rabbit.Background

	call rabbit.Call[traceReply]
	cost rabbit.CostMeter
	// err is why the last reading failed.
	err error

	monitors bool
	tagsAt   time.Time
	labels   map[string]string

	*roster
}

type traceReply struct {
	channels  []rabbit.Channel
	consumers []rabbit.Consumer
	labels    map[string]string
	user      *rabbit.User
}

func (t *tracer) period() time.Duration {
	return max(tracePeriod, rabbit.Interval(t.cost.Cost(), traceShare))
}

// begin starts a reading if one is due, and reports whether it is the very first.
func (t *tracer) begin() (first bool) {
	wait := t.period()
	if errors.Is(t.err, rabbit.ErrNoStats) {
		wait = tagsPeriod
	}
	if !t.call.Due(wait) {
		return false
	}
	first = t.call.Started().IsZero()
	labels, askTags := t.labels, time.Since(t.tagsAt) >= tagsPeriod
	t.call.Start(t.bg, func(ctx context.Context) (traceReply, error) { return readChannels(ctx, t.api, labels, askTags) })
	return first
}

// trace reads the vhost's channels and consumers. Connections are read only
// when one is not in labels, because their names never change.
func readChannels(ctx context.Context, api *rabbit.Client, labels map[string]string, askTags bool) (traceReply, error) {
	reply := traceReply{labels: labels}
	var err error
	if askTags {
		user, err := api.User(ctx)
		if err != nil {
			return reply, err
		}
		reply.user = &user
	}
	if reply.channels, err = api.Channels(ctx); err != nil {
		return reply, err
	}
	if reply.consumers, err = api.Consumers(ctx); err != nil {
		return reply, err
	}
	unlabelled := func(connection string) bool { _, ok := labels[connection]; return !ok }
	if !slices.ContainsFunc(reply.channels, func(row rabbit.Channel) bool { return unlabelled(row.Connection) }) &&
		!slices.ContainsFunc(reply.consumers, func(row rabbit.Consumer) bool { return unlabelled(row.Channel.Connection) }) {
		return reply, nil
	}
	connections, err := api.Connections(ctx)
	reply.labels = make(map[string]string, len(connections))
	for _, row := range connections {
		reply.labels[row.Name] = row.Label
	}
	return reply, err
}

// collect applies a reading that has ended, and reports whether there was one.
func (t *tracer) collect() bool {
	got, ok := t.call.Collect()
	if !ok {
		// Workers that nobody vouches for any more must not keep a workload awake.
		if !t.at.IsZero() && time.Since(t.at) > t.period()+rabbit.RequestTimeout {
			t.roster = &roster{}
			if t.err == nil {
				t.err = rabbit.ErrOverdue
			}
		}
		return false
	}
	if t.err = got.Err; got.Err != nil {
		return false
	}
	reply := got.Value
	if reply.user != nil {
		t.monitors, t.tagsAt = reply.user.Monitors, t.call.Started()
	}
	t.labels = reply.labels
	t.cost.Record(got.Took, len(reply.channels)+len(reply.consumers))
	t.roster = t.next(reply, t.call.Started())
	return true
}

// trouble says why the roster may lack workers.
func (t *tracer) trouble() string {
	switch {
	case t.err != nil:
		return "cannot tell which channels hold messages: " + t.err.Error()
	case !t.monitors:
		return errNoTag.Error()
	}
	return ""
}
