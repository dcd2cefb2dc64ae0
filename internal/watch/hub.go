// Package watch polls brokers: one poller for each, shared by its triggers.
package watch

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/busyhold/busyhold/internal/budget"
	"github.com/busyhold/busyhold/internal/panics"
	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

// A Reading is a snapshot with its time. If the broker could not be read, the
// snapshot holds only Err.
type Reading struct {
	scalers.Snapshot
	// At is when the read began, so the reading is no older than this.
	At time.Time
}

// A Hub starts a poller for a broker's first subscription, and stops it after the last.
type Hub struct {
	open     func(trigger.Connection) (scalers.Source, error)
	interval time.Duration
	budget   *budget.Budget
	log      *slog.Logger
	catcher  *panics.Catcher

	mu      sync.Mutex
	pollers map[trigger.Connection]*poller
	running sync.WaitGroup
}

// NewHub returns a hub that reads each broker once an interval. open must not block.
func NewHub(open func(trigger.Connection) (scalers.Source, error), interval time.Duration, b *budget.Budget, log *slog.Logger) *Hub {
	return &Hub{open: open, interval: interval, budget: b, log: log, catcher: panics.NewCatcher(log), pollers: map[trigger.Connection]*poller{}}
}

// A Subscription is one trigger's interest in a broker.
type Subscription struct {
	hub     *Hub
	poller  *poller
	query   scalers.Query
	deliver func(*Subscription, Reading)
}

// Subscribe passes each reading of the query to deliver, which runs on the
// poller's goroutine and so must not block. One more reading may arrive after Cancel.
func (h *Hub) Subscribe(c trigger.Connection, q scalers.Query, deliver func(*Subscription, Reading)) (*Subscription, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	p := h.pollers[c]
	if p == nil {
		var err error
		if p, err = h.startPoller(c); err != nil {
			return nil, err
		}
		h.pollers[c] = p
	}
	s := &Subscription{hub: h, poller: p, query: q, deliver: deliver}
	p.add(s)
	return s, nil
}

func (h *Hub) startPoller(c trigger.Connection) (*poller, error) {
	release, err := h.budget.Reserve(budget.Shared, budget.Usage{Brokers: 1, OtherBytes: len(c.CA)})
	if err != nil {
		return nil, err
	}
	source := &isolatedSource{open: func() (scalers.Source, error) { return h.open(c) }, catcher: h.catcher}
	if err := source.ensureOpen(); err != nil {
		release()
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &poller{
		connection: c, source: source, interval: h.interval, budget: h.budget, log: h.log.With("broker", c.String()), stop: stop,
		requested: make(chan struct{}, 1), subs: set{}, refresh: newRefresh(), health: Health{Connection: c},
	}
	h.running.Go(func() {
		defer release()
		p.run(ctx)
	})
	return p, nil
}

// Connection is that of the broker. Subscriptions that are read together return the same pointer.
func (s *Subscription) Connection() *trigger.Connection { return &s.poller.connection }

// Refresh asks for a reading now. The channel is closed once one that began
// after the call has been delivered, or the poller has stopped. While the
// broker is failing, the reading is its last error.
func (s *Subscription) Refresh() <-chan struct{} { return s.poller.requestRefresh(s) }

// Cancel ends the subscription.
func (s *Subscription) Cancel() {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if p := s.poller; p.remove(s) && s.hub.pollers[p.connection] == p {
		p.stop()
		delete(s.hub.pollers, p.connection)
	}
}

// Close stops every poller, and waits until their connections are closed.
func (h *Hub) Close() {
	h.mu.Lock()
	for _, p := range h.pollers {
		p.stop()
	}
	clear(h.pollers)
	h.mu.Unlock()
	h.running.Wait()
}

// Health is how the polling of one broker is going.
type Health struct {
	Connection    trigger.Connection
	Triggers      int
	Err           error
	Reads, Errors int
	// Busy is the time spent in all reads together.
	Busy time.Duration
}

// Health returns the state of each poller.
func (h *Hub) Health() []Health {
	h.mu.Lock()
	defer h.mu.Unlock()
	all := make([]Health, 0, len(h.pollers))
	for _, p := range h.pollers {
		all = append(all, p.report())
	}
	return all
}
