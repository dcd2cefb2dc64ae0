// Package sidekiq reads Sidekiq 6, 7 and 8 from their keys in Redis.
//
// A process reports its jobs only with its heartbeat, so the counts alone miss a
// job for up to ten seconds. To close that window the package also watches the
// queues. It reports when they were last touched, that is, when a job was last
// pushed or taken, and dates each process's report by its beat before last.
package sidekiq

import (
	"context"
	"errors"
	"time"

	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/internal/redis"
)

// largeReadsFor is how long one step of a read goes on asking for jobs, whose
// arguments can make it slow. The rest is left for the next read.
const largeReadsFor = time.Second

type source struct {
	config Config
	now    func() time.Time

	link        *redis.Link // nil until the first read, and after a failed one
	connectedAt time.Time
	readAt      time.Time // when a read last succeeded
	// lostBeatAt is when Redis was last seen to lose a heartbeat before its expiry.
	lostBeatAt time.Time

	roster    roster
	orphans   orphans
	matcher   matcher
	choice    choiceCheck
	timed     []*timedSet
	schedules schedules
	queues    map[string]*queue
	// unserved holds the queues that are watched as a precaution, and when there was last a reason to.
	unserved map[*queue]time.Time

	horizon   time.Duration // the longest lookahead asked for lately
	horizonAt time.Time
	// heavyWorkAt is when the next heavy work hash may be read.
	heavyWorkAt time.Time
}

// New returns a source for one Redis database. It connects on the first read.
func New(config Config) scalers.Source {
	return newSource(config, time.Now)
}

func newSource(config Config, now func() time.Time) *source {
	return &source{
		config:   config,
		now:      now,
		roster:   roster{processes: map[string]*process{}},
		matcher:  matcher{results: map[patterns]*matches{}},
		queues:   map[string]*queue{},
		unserved: map[*queue]time.Time{},
		timed:    []*timedSet{newTimedSet("schedule"), newTimedSet("retry")},
	}
}

func (s *source) Read(ctx context.Context, queries []scalers.Query) ([]scalers.Reading, error) {
	wasConnected := s.link != nil
	readings, err := s.attempt(ctx, queries)
	// A connection that a proxy or a failover closed is not yet an outage.
	worthRedialling := wasConnected && s.link == nil && ctx.Err() == nil && !errors.Is(err, redis.ErrLongReply)
	if err != nil && worthRedialling {
		readings, err = s.attempt(ctx, queries)
	}
	if err != nil {
		return nil, redis.Explain(ctx, err)
	}
	return readings, nil
}

// attempt reads once, and leaves no broken connection behind.
func (s *source) attempt(ctx context.Context, queries []scalers.Query) ([]scalers.Reading, error) {
	if s.link == nil {
		var err error
		if s.link, err = redis.Dial(ctx, s.config, s.now); err != nil {
			return nil, err
		}
		s.connectedAt = s.now()
		for _, p := range s.roster.processes {
			p.excuseOutage(s.readAt, s.connectedAt)
		}
	}
	stop := s.link.AbortWhenDone(ctx)
	readings, err := s.read(ctx, queries)
	aborted := !stop()
	// The link remembers a set that is too large, and spares Redis the next requests for it.
	broken := err != nil && !errors.Is(err, redis.ErrTooManyMembers)
	if broken || aborted || s.mayBeOnOldNode() {
		_ = s.Close()
	}
	return readings, err
}

// read follows a job on its way from schedule to queue to worker, so that one
// which moves meanwhile is seen twice rather than not at all.
func (s *source) read(ctx context.Context, queries []scalers.Query) ([]scalers.Reading, error) {
	idx, err := s.readIndex(ctx, queries)
	if err != nil {
		return nil, err
	}
	if err := s.link.CheckCurrent(ctx); err != nil {
		return nil, err
	}
	if err := s.readTimed(ctx, idx); err != nil {
		return nil, err
	}
	if err := s.readSchedules(ctx); err != nil {
		return nil, err
	}
	if err := s.readMembers(ctx, idx.processes); err != nil {
		return nil, err
	}
	selections, queues := s.selectQueues(queries, idx)
	if err := s.readTouches(ctx, selections); err != nil {
		return nil, err
	}
	if err := s.readCounts(ctx, selections, queues); err != nil {
		return nil, err
	}
	if err := s.readBacklogs(ctx, queues); err != nil {
		return nil, err
	}
	if err := s.readWork(ctx); err != nil {
		return nil, err
	}
	if err := s.readPauses(ctx, queues, idx); err != nil {
		return nil, err
	}
	if err := s.readOrphans(ctx, idx.superFetchers); err != nil {
		return nil, err
	}
	if err := s.checkChoice(ctx, idx); err != nil {
		return nil, err
	}

	s.readAt = s.now()
	census, readings := s.roster.takeCensus(s.readAt), make([]scalers.Reading, len(queries))
	for i := range selections {
		readings[i] = s.reading(&selections[i], census, s.readAt)
	}
	return readings, s.rejectUntrustedZeros(ctx, readings)
}

func (s *source) Close() error {
	if s.link == nil {
		return nil
	}
	defer func() { s.link = nil }()
	return s.link.Close()
}

func (s *source) key(name string) string {
	if s.config.KeyPrefix == "" {
		return name
	}
	return s.config.KeyPrefix + ":" + name
}
