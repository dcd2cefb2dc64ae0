// Package sidekiq reads Sidekiq 6, 7 and 8 from their keys in Redis.
//
// A worker reports its jobs only with its heartbeat, so the counts alone miss a
// job for up to ten seconds. To close that window the package also watches the
// queues, and calls a worker idle only once it has reported since they were
// last touched.
package sidekiq

import (
	"context"
	"errors"
	"time"

	transport "github.com/busyhold/busyhold/internal/transport/redis"
	"github.com/busyhold/busyhold/scalers"
)

const (
	// twoBeats is how long every live worker needs to report twice.
	twoBeats = 21 * time.Second
	// forgetAfter is how long the state of a queue outlives the last query for it.
	forgetAfter = time.Minute
)

type source struct {
	config Config
	now    func() time.Time

	link      *link // nil until the first read, and after a failed one
	roster    roster
	directory *directory // of the roster, or nil if that has changed
	clients   map[string]bool
	matcher   *matcher
	queues    map[string]*queue
	views     []view
	timed     []*timedSet
	horizon   time.Duration // the longest lookahead asked for lately
	horizonAt time.Time
	sweptAt   time.Time
}

// New returns a source for one Redis database. It connects on the first read.
func New(config Config) scalers.Source {
	return newSource(config, time.Now)
}

func newSource(config Config, now func() time.Time) *source {
	return &source{
		config:  config,
		now:     now,
		roster:  roster{},
		matcher: &matcher{results: map[patterns]*matches{}},
		queues:  map[string]*queue{},
		timed:   []*timedSet{{name: "schedule"}, {name: "retry"}},
	}
}

func (s *source) Read(ctx context.Context, queries []scalers.Query) ([]scalers.Snapshot, error) {
	reused := s.link != nil
	snapshots, err := s.attempt(ctx, queries)
	if err != nil && reused && ctx.Err() == nil && !errors.Is(err, transport.ErrLongReply) {
		// A connection that a proxy or a failover closed is not yet an outage.
		snapshots, err = s.attempt(ctx, queries)
	}
	if err != nil {
		return nil, transport.Explain(ctx, err)
	}
	return snapshots, nil
}

// attempt reads once, and leaves no connection behind if it fails.
func (s *source) attempt(ctx context.Context, queries []scalers.Query) ([]scalers.Snapshot, error) {
	if s.link == nil {
		var err error
		if s.link, err = dial(ctx, s.config, s.now()); err != nil {
			return nil, err
		}
	}
	// go-redis honours a deadline, but not a cancellation.
	client := s.link.client
	stop := context.AfterFunc(ctx, func() { _ = client.Close() })
	snapshots, err := s.read(ctx, queries)
	if interrupted := !stop(); interrupted || err != nil {
		_ = s.Close()
	}
	return snapshots, err
}

// read follows a job on its way from schedule to queue to worker, so that one
// which moves meanwhile is seen twice rather than not at all.
func (s *source) read(ctx context.Context, queries []scalers.Query) ([]scalers.Snapshot, error) {
	index, err := s.readIndex(ctx, queries)
	if err != nil {
		return nil, err
	}
	if err := s.readTimed(ctx, index); err != nil {
		return nil, err
	}
	if err := s.readNewcomers(ctx, index.processes); err != nil {
		return nil, err
	}
	views := s.plan(queries, index)
	if err := s.readTouches(ctx, views); err != nil {
		return nil, err
	}
	if err := s.readCounts(ctx, views); err != nil {
		return nil, err
	}
	if err := s.readWork(ctx, views); err != nil {
		return nil, err
	}
	return s.snapshots(views, index), nil
}

func (s *source) Close() error {
	if s.link == nil {
		return nil
	}
	defer func() { s.link = nil }()
	return s.link.close()
}

func (s *source) key(name string) string {
	if s.config.KeyPrefix == "" {
		return name
	}
	return s.config.KeyPrefix + ":" + name
}
