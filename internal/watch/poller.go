package watch

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

// maxBackoff is short because an outage uses up KEDA's cooldown.
const maxBackoff = 4 * time.Second

// A poller owns one source. Only its goroutine touches it.
type poller struct {
	connection trigger.Connection
	source     *isolatedSource
	interval   time.Duration
	log        *slog.Logger
	stop       context.CancelFunc
	requested  chan struct{}
	queries    []scalers.Query // reused, since garbage from polls is what delays calls

	mu     sync.Mutex
	subs   set
	urgent batch
	health Health
}

type set map[*Subscription]struct{}

func (s set) list() []*Subscription {
	return slices.AppendSeq(make([]*Subscription, 0, len(s)), maps.Keys(s))
}

// A batch is the subscriptions that wait for the next read.
type batch struct {
	subs set
	done chan struct{}
}

func newBatch() batch {
	return batch{subs: set{}, done: make(chan struct{})}
}

func newPoller(c trigger.Connection, source *isolatedSource, interval time.Duration, log *slog.Logger, stop context.CancelFunc) *poller {
	return &poller{
		connection: c, source: source, interval: interval, log: log.With("broker", c.String()), stop: stop,
		requested: make(chan struct{}, 1),
		subs:      set{}, urgent: newBatch(), health: Health{Connection: c},
	}
}

func (p *poller) run(ctx context.Context) {
	defer p.source.Close()
	// Whoever waits for a reading, now or later, finds this channel closed.
	defer func() { close(p.urgent.done) }()

	timer := time.NewTimer(p.interval)
	defer timer.Stop()
	var failure Reading // the last read, if it failed
	delay := p.interval
	for {
		all := false
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
			all = true
		case <-p.requested:
		}

		subs, urgent := p.take(all)
		if len(subs) > 0 && (all || failure.Err == nil) {
			failure = p.read(ctx, subs, urgent)
			if failure.Err != nil {
				subs = p.everyone()
			}
		}
		if failure.Err != nil {
			for _, s := range subs {
				s.deliver(failure)
			}
		}
		close(urgent.done)

		switch {
		case all && failure.Err != nil:
			delay = min(2*delay, max(maxBackoff, p.interval))
			timer.Reset(delay - rand.N(delay/4+1))
		case all:
			delay = p.interval
			timer.Reset(delay)
		}
	}
}

// read delivers a snapshot to each subscription, or returns the failure.
func (p *poller) read(ctx context.Context, subs []*Subscription, urgent batch) (failure Reading) {
	p.queries = p.queries[:0]
	for _, s := range subs {
		query := s.query
		_, query.Fresh = urgent.subs[s]
		p.queries = append(p.queries, query)
	}
	start := time.Now()
	readCtx, cancel := context.WithTimeout(ctx, p.connection.Timeout)
	defer cancel()
	snapshots, err := p.source.Read(readCtx, p.queries)
	if ctx.Err() == nil {
		p.record(err, time.Since(start))
	}
	if err != nil {
		p.queries = nil // a source that is stuck still has them
		return Reading{Snapshot: scalers.Snapshot{Err: fmt.Errorf("%s: %w", p.connection, err)}, At: start}
	}
	for i, s := range subs {
		s.deliver(Reading{Snapshot: snapshots[i], At: start})
	}
	return Reading{}
}

func (p *poller) record(err error, took time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case err != nil && p.health.Err == nil:
		p.log.Warn("broker is unavailable", "err", err)
	case err == nil && p.health.Err != nil:
		p.log.Info("broker is back")
	}
	p.health.Err = err
	p.health.Reads++
	p.health.Busy += took
	if err != nil {
		p.health.Errors++
	}
}

func (p *poller) report() Health {
	p.mu.Lock()
	defer p.mu.Unlock()
	health := p.health
	health.Triggers = len(p.subs)
	return health
}

func (p *poller) add(s *Subscription) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.subs[s] = struct{}{}
}

// remove returns how many subscriptions are left.
func (p *poller) remove(s *Subscription) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.subs, s)
	return len(p.subs)
}

func (p *poller) everyone() []*Subscription {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.subs.list()
}

// request puts s in the next read, and returns a channel that is closed after it.
func (p *poller) request(s *Subscription) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.urgent.subs[s] = struct{}{}
	select {
	case p.requested <- struct{}{}:
	default:
	}
	return p.urgent.done
}

// take returns the subscriptions to read now, and those of them that are waited for.
func (p *poller) take(all bool) (subs []*Subscription, urgent batch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	urgent, p.urgent = p.urgent, newBatch()
	if all {
		return p.subs.list(), urgent
	}
	return urgent.subs.list(), urgent
}
