package celery

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/internal/redis"
)

// RedisConfig says how to reach the Redis that Celery uses as its broker. Its
// KeyPrefix is the transport option global_keyprefix, with any colon that ends it.
type RedisConfig = redis.Config

var errPatternOnRedis = fmt.Errorf("a pattern %w: on Redis, Celery keeps no list of queues; name them in queues", scalers.ErrUnsuitable)

// OnRedis returns a source for the Celery of one Redis database. It connects at its first Read.
func OnRedis(c RedisConfig) scalers.Source { return newSource(newRedisBroker(c, time.Now), time.Now) }

type redisBroker struct {
	config redis.Config
	now    func() time.Time

	link    *redis.Link // nil until the first read, and after a failed one
	lists   map[string]*queueLists
	unacked *unacked
	router  router
	history queueHistory
}

func newRedisBroker(c RedisConfig, now func() time.Time) *redisBroker {
	if c.Dial == nil {
		c.Dial = new(net.Dialer).DialContext
	}
	return &redisBroker{
		config: c, now: now, router: router{prefix: c.KeyPrefix}, lists: map[string]*queueLists{}, history: queueHistory{},
	}
}

func (b *redisBroker) subscribe(ctx context.Context, subscribed func(), handle func(event)) error {
	var channels []string
	for _, key := range eventKeys {
		channels = append(channels, fmt.Sprintf("%s/%d.%s/%s", b.config.KeyPrefix, b.config.DB, eventExchange, key))
	}
	config := b.config
	config.Dial = batching(config.Dial)
	return redis.Subscribe(ctx, config, channels, subscribed, parsing(parseEnvelope, handle))
}

// readQueues leaves no connection behind if it fails.
func (b *redisBroker) readQueues(ctx context.Context, queries []scalers.Query) (readings []reading, err error) {
	if b.link == nil {
		if b.link, err = redis.Dial(ctx, b.config, b.now); err != nil {
			return nil, redis.Explain(ctx, err)
		}
		b.unacked = newUnacked(b.config.KeyPrefix)
	}
	stop := b.link.AbortWhenDone(ctx)
	readings, err = b.read(ctx, queries)
	if aborted := !stop(); aborted && err == nil {
		err = ctx.Err()
	}
	if err != nil {
		_ = b.Close()
		return nil, redis.Explain(ctx, err)
	}
	return readings, nil
}

func (b *redisBroker) read(ctx context.Context, queries []scalers.Query) ([]reading, error) {
	if err := b.link.CheckCurrent(ctx); err != nil {
		return nil, err
	}
	queues, err := b.selectLists(queries)
	if err != nil {
		return nil, err
	}
	watches := b.watchLists(queries)
	if err := b.checkWatches(ctx, queries, watches); err != nil {
		return nil, err
	}
	if err := readLengths(ctx, b.link, queues); err != nil {
		return nil, err
	}
	if err := b.unacked.read(ctx, b.link); err != nil {
		return nil, err
	}

	now := b.now()
	held, err := b.router.countByQueue(ctx, b.link, b.unacked.byRoute, now)
	if err != nil {
		return nil, err
	}
	b.history.forgetUnused(now)
	readings := make([]reading, len(queries))
	for i, query := range queries {
		readings[i] = b.reading(query, watches[i], held, now)
	}
	return readings, nil
}

func (b *redisBroker) reading(query scalers.Query, watch *redis.Watch, held map[string]int, now time.Time) (r reading) {
	if query.Pattern != nil {
		r.Err = errPatternOnRedis
		return r
	}
	waiting := 0
	for _, name := range slices.Sorted(slices.Values(query.Queues)) {
		lists := b.lists[name]
		if lists.err != nil {
			return reading{Snapshot: scalers.Snapshot{Err: fmt.Errorf("queue %q: %w", name, lists.err)}}
		}
		counts := scalers.Queue{Name: name, Waiting: lists.length, Held: held[name]}
		r.Queues = append(r.Queues, counts)
		r.add(b.history.observe(counts, now).activity)
		waiting += counts.Waiting
	}
	r.Recovering = !b.unacked.complete
	if watch == nil {
		return r
	}

	if err := watch.Err(); err != nil {
		r.openAt = now
		r.FailedDefences = []scalers.FailedDefence{{
			Name:  "queue-watch",
			Cause: "WATCH failed, so a task that an idle worker takes is missed until its next heartbeat: " + err.Error(),
		}}
		return r
	}
	// The watch shows even a task that was pushed and taken between two readings.
	r.takenAt = later(r.takenAt, watch.QuietSince)
	if waiting == 0 {
		r.consumedAt = later(r.consumedAt, watch.ChangedAt)
	}
	return r
}

func (b *redisBroker) Close() error {
	if b.link == nil {
		return nil
	}
	defer func() { b.link = nil }()
	return b.link.Close()
}
