// Package watch polls brokers: one poller for each, shared by its triggers.
package watch

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

// MaxBrokers is how many distinct connections are polled at once.
const MaxBrokers = 2000

// ErrTooManyBrokers refuses a subscription past [MaxBrokers].
var ErrTooManyBrokers = fmt.Errorf("more than %d distinct broker connections", MaxBrokers)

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
	log      *slog.Logger

	mu      sync.Mutex
	pollers map[trigger.Connection]*poller
	running sync.WaitGroup
}

// NewHub returns a hub that reads each broker once an interval. open must not block.
func NewHub(open func(trigger.Connection) (scalers.Source, error), interval time.Duration, log *slog.Logger) *Hub {
	return &Hub{open: open, interval: interval, log: log, pollers: map[trigger.Connection]*poller{}}
}

// A Subscription is one trigger's interest in a broker.
type Subscription struct {
	hub     *Hub
	poller  *poller
	query   scalers.Query
	deliver func(Reading)
}

// Subscribe has deliver called with each reading of the query, from the
// poller's goroutine, so it must not block. One more reading may arrive after Cancel.
func (h *Hub) Subscribe(c trigger.Connection, q scalers.Query, deliver func(Reading)) (*Subscription, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	p := h.pollers[c]
	if p == nil {
		if len(h.pollers) >= MaxBrokers {
			return nil, ErrTooManyBrokers
		}
		source, err := h.open(c)
		if err != nil {
			return nil, err
		}
		ctx, stop := context.WithCancel(context.Background())
		p = newPoller(c, source, h.interval, h.log, stop)
		h.pollers[c] = p
		h.running.Go(func() { p.run(ctx) })
	}
	s := &Subscription{hub: h, poller: p, query: q, deliver: deliver}
	p.add(s)
	return s, nil
}

// Refresh returns once a reading that began after the call has been delivered.
// While the broker is failing, that is its last error.
func (s *Subscription) Refresh(ctx context.Context) error {
	select {
	case <-s.poller.request(s):
		return nil
	case <-s.poller.stopped:
		return context.Canceled
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Cancel ends the subscription.
func (s *Subscription) Cancel() {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if p := s.poller; p.remove(s) == 0 && s.hub.pollers[p.connection] == p {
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
