package celery

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/internal/rabbit"
	"github.com/busyhold/busyhold/scalers/rabbitmq"
)

// consumerShows is how long RabbitMQ's statistics may take to list a new consumer.
const consumerShows = 15 * time.Second

var errNoAMQP = errors.New("the heartbeats of Celery's workers come over AMQP, so url must start with amqp:// or amqps://")

// OnRabbitMQ returns a source for the Celery of one virtual host. cfg needs an
// AMQPURL. It connects at its first Read.
func OnRabbitMQ(cfg rabbitmq.Config) scalers.Source {
	cfg.Vhost = cmp.Or(cfg.Vhost, "/")
	if cfg.Dial == nil {
		cfg.Dial = new(net.Dialer).DialContext
	}
	return newSource(&rabbitBroker{Source: rabbitmq.New(cfg), config: cfg, history: queueHistory{}, now: time.Now}, time.Now)
}

// A rabbitBroker has the RabbitMQ source count the messages.
type rabbitBroker struct {
	scalers.Source
	config  rabbit.Config
	history queueHistory
	now     func() time.Time
}

func (b *rabbitBroker) subscribe(ctx context.Context, subscribed func(), handle func(event)) error {
	topic := rabbit.Topic{Exchange: eventExchange, Keys: eventKeys}
	config := b.config
	config.Dial = batching(config.Dial)
	return rabbit.Subscribe(ctx, config, topic, subscribed, parsing(parseEvent, handle))
}

func (b *rabbitBroker) readQueues(ctx context.Context, queries []scalers.Query) ([]reading, error) {
	if b.config.AMQPURL == "" {
		return nil, errNoAMQP
	}
	// A client declares a queue before it sends a task there, so one that is missing has had none, or is misspelt.
	queries = slices.Clone(queries)
	for i := range queries {
		queries[i].Missing = scalers.MissingIsSuspect
	}
	snapshots, err := b.Read(ctx, queries)
	if err != nil {
		return nil, err
	}
	now := b.now()
	b.history.forgetUnused(now)
	readings := make([]reading, len(snapshots))
	for i := range snapshots {
		readings[i] = b.interpret(&snapshots[i], queries[i], now)
	}
	return readings, nil
}

// interpret says what the messages mean to Celery: one that is unacknowledged is held, and may not be running.
func (b *rabbitBroker) interpret(messages *scalers.Snapshot, query scalers.Query, now time.Time) reading {
	r := reading{Snapshot: scalers.Snapshot{
		Err: messages.Err, Recovering: messages.Recovering, Suspect: messages.Suspect, FailedDefences: slices.Clip(messages.FailedDefences),
	}}
	hasConsumer := slices.ContainsFunc(messages.Workers, func(w scalers.Worker) bool { return w.Listening })
	for _, q := range messages.Queues {
		if holdsNoTasks(q.Name) && !slices.Contains(query.Queues, q.Name) {
			continue
		}
		counts := scalers.Queue{Name: q.Name, Waiting: q.Waiting, Held: q.Running, Takers: scalers.Takers{OnlyOne: q.Takers.OnlyOne}}
		state := b.history.observe(counts, now)
		if messages.Unsure {
			state.takenAt = now
		}
		// A consumer takes and acknowledges a task between two readings, and only late statistics show it.
		if hasConsumer || messages.Untraced != "" {
			state.openAt = now
		}
		r.Queues = append(r.Queues, counts)
		r.add(state.activity)
	}
	switch {
	case hasConsumer:
		r.consumedAt = r.takenAt
	case messages.Untraced == "" && now.Sub(r.consumedAt) > consumerShows:
		// Whoever took the tasks has gone, or they were purged.
		r.consumedAt = time.Time{}
	}
	return r
}

// holdsNoTasks picks out the queues for events and remote control, which a pattern may match.
func holdsNoTasks(queue string) bool {
	return strings.HasPrefix(queue, eventExchange+".") || strings.HasPrefix(queue, rabbit.OwnQueuePrefix) || strings.HasSuffix(queue, ".pidbox")
}
