package engine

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

// A reading is a snapshot with its time. If the broker could not be read, the
// snapshot holds only Err.
type reading struct {
	scalers.Snapshot
	// At is when the read began, so the reading is no older than this.
	At time.Time
}

// A hub starts a poller for a broker's first subscription, and stops it after the last.
type hub struct {
	open     func(trigger.Connection) (scalers.Source, error)
	interval time.Duration
	budget   *budget.Budget
	log      *slog.Logger
	catcher  *panics.Catcher

	mu      sync.Mutex
	pollers map[trigger.Connection]*poller
	running sync.WaitGroup
}

// newHub returns a hub that reads each broker once an interval. open must not block.
func newHub(open func(trigger.Connection) (scalers.Source, error), interval time.Duration, b *budget.Budget, log *slog.Logger) *hub {
	return &hub{open: open, interval: interval, budget: b, log: log, catcher: panics.NewCatcher(log), pollers: map[trigger.Connection]*poller{}}
}

// A subscription is one trigger's interest in a broker.
type subscription struct {
	hub     *hub
	poller  *poller
	query   scalers.Query
	deliver func(*subscription, reading)
}

// Subscribe passes each reading of the query to deliver, which runs on the
// poller's goroutine and so must not block. One more reading may arrive after Cancel.
func (h *hub) Subscribe(c trigger.Connection, q scalers.Query, deliver func(*subscription, reading)) (*subscription, error) {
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
	s := &subscription{hub: h, poller: p, query: q, deliver: deliver}
	p.add(s)
	return s, nil
}

func (h *hub) startPoller(c trigger.Connection) (*poller, error) {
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
func (s *subscription) Connection() *trigger.Connection { return &s.poller.connection }

// Refresh asks for a reading now. The channel is closed once one that began
// after the call has been delivered, or the poller has stopped. While the
// broker is failing, the reading is its last error.
func (s *subscription) Refresh() <-chan struct{} { return s.poller.requestRefresh(s) }

// Cancel ends the subscription.
func (s *subscription) Cancel() {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if p := s.poller; p.remove(s) && s.hub.pollers[p.connection] == p {
		p.stop()
		delete(s.hub.pollers, p.connection)
	}
}

// Close stops every poller, and waits until their connections are closed.
func (h *hub) Close() {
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
func (h *hub) Health() []Health {
	h.mu.Lock()
	defer h.mu.Unlock()
	all := make([]Health, 0, len(h.pollers))
	for _, p := range h.pollers {
		all = append(all, p.report())
	}
	return all
}
