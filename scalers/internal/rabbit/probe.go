package rabbit

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// probeBatch queues are probed in each probeInterval.
	probeInterval = 250 * time.Millisecond
	probeBatch    = 12
	// MaxProbed is the most queues that are probed. With more, a queue's turn
	// would come no sooner than its counts do, so none is probed.
	MaxProbed = 16 * probeBatch
	// probeTimeout ends a connection that hangs.
	probeTimeout = 3 * time.Second
	// probeLife is how long an answer that is not renewed stays valid.
	probeLife = 5 * time.Second

	// RabbitMQ logs every failed login or declare, so they are retried slowly: after
	// retryAfter, or, where the user lacks a permission, one queue in each retryRefusedAfter.
	retryAfter        = 15 * time.Second
	retryRefusedAfter = time.Minute
)

// A Probe is the answer to one passive declare. The zero value is no answer.
type Probe struct {
	Ready int
	At    time.Time
	Err   error
}

// A Prober asks over AMQP how many messages are ready, which is live where the
// management API is late. It works in the background, and is safe for concurrent use.
type Prober struct {
	cfg        Config
	background *Background
	start      sync.Once

	mu     sync.Mutex
	queues map[string]*probedQueue
	// connectErr is why there is no connection.
	connectErr error
	// refusedAt is when a declare was last refused for want of a permission.
	refusedAt time.Time
}

type probedQueue struct {
	last             Probe
	wantedAt, nextAt time.Time
}

// NewProber returns a prober that connects when it is first asked, if cfg has an AMQP URL.
func NewProber(cfg Config, background *Background) *Prober {
	return &Prober{cfg: cfg, background: background, queues: map[string]*probedQueue{}}
}

// Ask keeps the queue probed for [InUse], and returns at once with its last answer, if that is recent.
func (p *Prober) Ask(name string, now time.Time) Probe {
	if p.cfg.AMQPURL == "" {
		return Probe{}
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
		return Probe{Err: cmp.Or(p.connectErr, q.last.Err)}
	}
	return q.last
}

func (p *Prober) run(ctx context.Context) {
	for pause := time.Duration(0); sleep(ctx, pause); pause = retryAfter {
		var err error
		panicked := p.background.catcher.Catch(func() { err = p.probeUntilFailure(ctx) })
		p.recordConnection(cmp.Or(panicked, err))
	}
}

// probeUntilFailure probes until ctx ends or no connection can be made.
func (p *Prober) probeUntilFailure(ctx context.Context) (err error) {
	var s *session
	defer func() { s.close() }()
	for pause := time.Duration(0); sleep(ctx, pause); pause = probeInterval {
		for _, name := range p.nextBatch(time.Now()) {
			if s == nil || s.conn.IsClosed() {
				s.close()
				if s, err = connect(ctx, p.cfg); err != nil {
					return err
				}
				p.recordConnection(nil)
			}
			at := time.Now()
			ready, err := s.declare(name)
			p.record(name, Probe{ready, at, err})
		}
	}
	return nil
}

// nextBatch returns the queues that have waited longest for their turn.
func (p *Prober) nextBatch(now time.Time) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.queues, func(_ string, q *probedQueue) bool { return now.Sub(q.wantedAt) > InUse })
	if len(p.queues) > MaxProbed {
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
		if errors.Is(q.last.Err, errDeclareRefused) {
			if !mayRetryRefused {
				continue
			}
			mayRetryRefused = false
		}
		batch = append(batch, name)
	}
	return batch
}

func (p *Prober) record(name string, answer Probe) {
	p.mu.Lock()
	defer p.mu.Unlock()
	q := p.queues[name]
	q.last, q.nextAt = answer, answer.At
	if answer.Err != nil {
		q.nextAt = answer.At.Add(retryAfter)
	}
	if errors.Is(answer.Err, errDeclareRefused) {
		p.refusedAt = answer.At
	}
}

func (p *Prober) recordConnection(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.connectErr = err
}

// sleep reports whether ctx is still live afterwards.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
