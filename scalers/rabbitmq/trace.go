package rabbitmq

import (
	"context"
	"errors"
	"slices"
	"time"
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
	api *client
	bg  *background

	call call[traceReply]
	cost meter
	// err is why the last reading failed.
	err error

	monitors bool
	tagsAt   time.Time
	labels   map[string]string

	*roster
}

type traceReply struct {
	channels  []channelRow
	consumers []consumerRow
	labels    map[string]string
	user      *userRow
}

func (t *tracer) period() time.Duration { return max(tracePeriod, period(t.cost.cost(), traceShare)) }

// begin starts a reading if one is due, and reports whether it is the very first.
func (t *tracer) begin() (first bool) {
	wait := t.period()
	if errors.Is(t.err, errNoStats) {
		wait = tagsPeriod
	}
	if !t.call.due(wait) {
		return false
	}
	first = t.call.started.IsZero()
	labels, askTags := t.labels, time.Since(t.tagsAt) >= tagsPeriod
	t.call.start(t.bg, func(ctx context.Context) (traceReply, error) { return t.api.trace(ctx, labels, askTags) })
	return first
}

// trace reads the vhost's channels and consumers. Connections are read only
// when one is not in labels, because their names never change.
func (c *client) trace(ctx context.Context, labels map[string]string, askTags bool) (traceReply, error) {
	reply := traceReply{labels: labels}
	var err error
	if askTags {
		user, err := get[userRow](ctx, c, "", "whoami")
		if err != nil {
			return reply, err
		}
		reply.user = &user
	}
	if reply.channels, err = get[[]channelRow](ctx, c, channelsQuery, "vhosts", c.vhost, "channels"); err != nil {
		return reply, err
	}
	if reply.consumers, err = get[[]consumerRow](ctx, c, consumersQuery, "consumers", c.vhost); err != nil {
		return reply, err
	}
	unlabelled := func(connection string) bool { _, ok := labels[connection]; return !ok }
	if !slices.ContainsFunc(reply.channels, func(row channelRow) bool { return unlabelled(row.connection()) }) &&
		!slices.ContainsFunc(reply.consumers, func(row consumerRow) bool { return unlabelled(row.connection()) }) {
		return reply, nil
	}
	connections, err := get[[]connectionRow](ctx, c, connectionsQuery, "vhosts", c.vhost, "connections")
	reply.labels = make(map[string]string, len(connections))
	for _, row := range connections {
		reply.labels[row.Name] = row.Label.value
	}
	return reply, err
}

// collect applies a reading that has ended, and reports whether there was one.
func (t *tracer) collect() bool {
	got, ok := t.call.collect()
	if !ok {
		// Workers that nobody vouches for any more must not keep a workload awake.
		if !t.at.IsZero() && time.Since(t.at) > t.period()+requestTimeout {
			t.roster = &roster{}
			if t.err == nil {
				t.err = errOverdue
			}
		}
		return false
	}
	if t.err = got.err; got.err != nil {
		return false
	}
	reply := got.value
	if reply.user != nil {
		t.monitors, t.tagsAt = reply.user.monitors(), t.call.started
	}
	t.labels = reply.labels
	t.cost.record(got.took, len(reply.channels)+len(reply.consumers))
	t.roster = t.next(reply, t.call.started)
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
