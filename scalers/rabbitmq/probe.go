package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/busyhold/busyhold/internal/panics"
	"github.com/busyhold/busyhold/scalers/internal/rabbit"
)

const (
	// probeBatch queues are probed in each probeInterval.
	probeInterval = 250 * time.Millisecond
	probeBatch    = 12
	// maxProbed is the most queues that are probed. With more, a queue's turn
	// would come no sooner than its counts do, so none is probed.
	maxProbed = 16 * probeBatch
	// probeLife is how long an answer that is not renewed stays valid.
	probeLife = 5 * time.Second

	// RabbitMQ logs every failed login or declare, so they are retried slowly: after
	// retryAfter, or, where the user lacks a permission, one queue in each retryRefusedAfter.
	retryAfter        = 15 * time.Second
	retryRefusedAfter = time.Minute
)

// A probe is the answer to one passive declare. The zero value is no answer.
type probe struct {
	Ready int
	At    time.Time
	Err   error
}

// A prober asks over AMQP how many messages are ready, which is live where the
// management API is late. It works in the background, and is safe for concurrent use.
type prober struct {
	cfg        Config
	background *background
	start      sync.Once

	mu     sync.Mutex
	queues map[string]*probedQueue
	// connectErr is why there is no connection.
	connectErr error
	// refusedAt is when a declare was last refused for want of a permission.
	refusedAt time.Time
}

type probedQueue struct {
	last             probe
	wantedAt, nextAt time.Time
}

// newProber returns a prober that connects when it is first asked, if cfg has an AMQP URL.
func newProber(cfg Config, background *background) *prober {
	return &prober{cfg: cfg, background: background, queues: map[string]*probedQueue{}}
}

// ask keeps the queue probed for [inUseFor], and returns at once with its last answer, if that is recent.
func (p *prober) ask(name string, now time.Time) probe {
	if p.cfg.AMQPURL == "" {
		return probe{}
	}
	p.start.Do(func() { p.background.group.Go(func() { p.run(p.background.ctx) }) })
	p.mu.Lock()
	defer p.mu.Unlock()
	q := p.queues[name]
	if q == nil {
		q = &probedQueue{}
		p.queues[name] = q
	}
	q.wantedAt = now
	if now.Sub(q.last.At) > probeLife {
		return probe{Err: cmp.Or(p.connectErr, q.last.Err)}
	}
	return q.last
}

func (p *prober) run(ctx context.Context) {
	for pause := time.Duration(0); rabbit.Sleep(ctx, pause); pause = retryAfter {
		var err error
		panicked := panics.Catch(func() { err = p.probeUntilFailure(ctx) })
		p.recordConnection(cmp.Or(panicked, err))
	}
}

// probeUntilFailure probes until ctx ends or no connection can be made.
func (p *prober) probeUntilFailure(ctx context.Context) (err error) {
	var s *rabbit.Session
	defer func() { s.Close() }()
	for pause := time.Duration(0); rabbit.Sleep(ctx, pause); pause = probeInterval {
		for _, name := range p.nextBatch(time.Now()) {
			if s == nil || s.IsClosed() {
				s.Close()
				if s, err = rabbit.Connect(ctx, p.cfg); err != nil {
					return err
				}
				p.recordConnection(nil)
			}
			at := time.Now()
			ready, err := s.Declare(name)
			p.record(name, probe{ready, at, err})
		}
	}
	return nil
}

// nextBatch returns the queues that have waited longest for their turn.
func (p *prober) nextBatch(now time.Time) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.queues, func(_ string, q *probedQueue) bool { return now.Sub(q.wantedAt) > inUseFor })
	if len(p.queues) > maxProbed {
		p.connectErr = nil
		return nil
	}
	byTurn := slices.SortedFunc(maps.Keys(p.queues), func(a, b string) int { return p.queues[a].nextAt.Compare(p.queues[b].nextAt) })
	mayRetryRefused := now.Sub(p.refusedAt) >= retryRefusedAfter
	var batch []string
	for _, name := range byTurn {
		q := p.queues[name]
		if q.nextAt.After(now) || len(batch) == probeBatch {
			break
		}
		if errors.Is(q.last.Err, rabbit.ErrDeclareRefused) {
			if !mayRetryRefused {
				continue
			}
			mayRetryRefused = false
		}
		batch = append(batch, name)
	}
	return batch
}

func (p *prober) record(name string, answer probe) {
	p.mu.Lock()
	defer p.mu.Unlock()
	q := p.queues[name]
	q.last, q.nextAt = answer, answer.At
	if answer.Err != nil {
		q.nextAt = answer.At.Add(retryAfter)
	}
	if errors.Is(answer.Err, rabbit.ErrDeclareRefused) {
		p.refusedAt = answer.At
	}
}

func (p *prober) recordConnection(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.connectErr = err
}
