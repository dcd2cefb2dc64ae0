package engine

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

// maxBackoff is short because KEDA's cooldown runs on while a broker cannot be read.
const maxBackoff = 4 * time.Second

// A poller reads one broker for all of its subscriptions once an interval, and
// in between for those that ask for a refresh.
type poller struct {
	connection trigger.Connection
	interval   time.Duration
	log        *slog.Logger
	stop       context.CancelFunc
	requested  signal // that a refresh is wanted

	// Only the poller's goroutine uses these.
	source  *isolatedSource
	failure reading // the last reading, if it failed

	mu      sync.Mutex
	subs    set
	refresh refresh
	health  status.Broker
}

type set map[*subscription]bool

func (s set) list() []*subscription { return slices.Collect(maps.Keys(s)) }

// A refresh is the subscriptions that wait for the next reading.
type refresh struct {
	subs set
	done chan struct{}
}

func newRefresh() refresh { return refresh{subs: set{}, done: make(chan struct{})} }

func (p *poller) run(ctx context.Context) {
	defer p.source.Close()
	// Whoever waits for a reading, now or later, finds this channel closed.
	defer func() { close(p.refresh.done) }()

	timer, backoff := time.NewTimer(p.interval), p.interval
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.requested:
			p.serveRefresh(ctx)
			continue
		case <-timer.C:
			p.poll(ctx)
		}
		if p.failure.Err == nil {
			backoff = p.interval
			timer.Reset(p.interval)
			continue
		}
		backoff = min(2*backoff, max(maxBackoff, p.interval))
		timer.Reset(backoff - rand.N(backoff/4+1))
	}
}

func (p *poller) poll(ctx context.Context) {
	waiting := p.takeRefresh()
	defer close(waiting.done)
	p.read(ctx, p.subscriptions(), waiting.subs)
}

// serveRefresh leaves a failing broker alone until its next poll, and repeats its error.
func (p *poller) serveRefresh(ctx context.Context) {
	waiting := p.takeRefresh()
	defer close(waiting.done)
	if p.failure.Err == nil {
		p.read(ctx, waiting.subs.list(), waiting.subs)
		return
	}
	deliver(waiting.subs.list(), func(int) reading { return p.failure })
}

// read delivers a reading to each of subs, or the broker's failure to every subscription.
func (p *poller) read(ctx context.Context, subs []*subscription, waiting set) {
	if len(subs) == 0 {
		return
	}
	queries := make([]scalers.Query, len(subs))
	for i, s := range subs {
		queries[i] = s.query
		queries[i].Fresh = waiting[s]
	}
	start := time.Now()
	readCtx, cancel := context.WithTimeout(ctx, p.connection.Timeout)
	defer cancel()
	readings, err := p.source.Read(readCtx, queries)
	if ctx.Err() == nil {
		p.record(err, time.Since(start))
	}
	if err != nil {
		p.failure = reading{Reading: scalers.Reading{Err: fmt.Errorf("%s: %w", p.connection, err)}, At: start}
		deliver(p.subscriptions(), func(int) reading { return p.failure })
		return
	}
	p.failure = reading{}
	deliver(subs, func(i int) reading { return reading{Reading: readings[i], At: start} })
}

// deliver wakes no workload until all have their readings, so that one with several triggers decides on them together.
func deliver(subs []*subscription, readingFor func(i int) reading) {
	for i, s := range subs {
		s.latest.Store(new(readingFor(i)))
	}
	for _, s := range subs {
		s.news.raise()
	}
}

func (p *poller) record(err error, took time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case err != nil && p.health.Error == "":
		p.log.Warn("broker is unavailable", "err", err)
	case err == nil && p.health.Error != "":
		p.log.Info("broker is back")
	}
	p.health.Error = text(err)
	p.health.Reads++
	p.health.ReadSeconds += took.Seconds()
	if err != nil {
		p.health.ReadErrors++
	}
}

func (p *poller) report() status.Broker {
	p.mu.Lock()
	defer p.mu.Unlock()
	health := p.health
	health.Triggers = len(p.subs)
	return health
}

func (p *poller) add(s *subscription) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.subs[s] = true
}

func (p *poller) remove(s *subscription) (wasLast bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.subs, s)
	return len(p.subs) == 0
}

func (p *poller) subscriptions() []*subscription {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.subs.list()
}

// requestRefresh puts s in the next reading, and returns a channel that is closed after it.
func (p *poller) requestRefresh(s *subscription) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refresh.subs[s] = true
	p.requested.raise()
	return p.refresh.done
}

func (p *poller) takeRefresh() (taken refresh) {
	p.mu.Lock()
	defer p.mu.Unlock()
	taken, p.refresh = p.refresh, newRefresh()
	return taken
}
