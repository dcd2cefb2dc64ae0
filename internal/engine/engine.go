// Package engine connects the parts: it remembers the triggers that KEDA asks
// about, feeds their readings and their pods to the policy, and hands the
// resulting marks and events to the guard.
package engine

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/busyhold/busyhold/internal/config"
	"github.com/busyhold/busyhold/internal/guard"
	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/internal/watch"
	"github.com/busyhold/busyhold/scalers"
)

// Limits on what callers can make the engine hold.
const (
	MaxTriggers = 20_000
	MaxStreams  = 20_000
	// maxMetadata is for all triggers together, since each may bring a bundle of certificates.
	maxMetadata = 32 << 20
	// maxPerWorkload is how many versions of one workload's triggers are kept;
	// past it, the one asked about longest ago makes room.
	maxPerWorkload = 100
	maxName        = 253
)

// The kinds of failure that are not the broker's or the trigger's own.
var (
	ErrLimit   = errors.New("busyhold is at its limit")
	ErrStopped = errors.New("busyhold is stopping")
)

// Options are what an engine works with.
type Options struct {
	Open func(trigger.Connection) (scalers.Source, error)
	// Config may be nil. So may Cluster and Guard, together.
	Config  *config.Store
	Cluster *kube.Cluster
	Guard   *guard.Guard

	PollInterval time.Duration
	// ForgetAfter is how long a trigger is kept once nobody asks about it.
	ForgetAfter time.Duration
	Log         *slog.Logger
}

// A Request names a trigger as KEDA does.
type Request struct {
	Namespace, Name string
	Metadata        map[string]string
	// FollowsUp marks the second of the two calls that make up one of KEDA's polls,
	// which shares the first one's reading.
	FollowsUp bool
}

// An Engine answers requests from memory that pollers keep fresh.
type Engine struct {
	Options
	hub     *watch.Hub
	stop    context.CancelFunc
	tidying sync.WaitGroup
	streams atomic.Int64

	mu        sync.Mutex // taken before any workload's
	workloads map[workloadKey]*workload
	kept      usage
	closed    bool
}

// usage is what the triggers count against the limits.
type usage struct{ triggers, bytes int }

func size(metadata map[string]string) (bytes int) {
	for key, value := range metadata {
		bytes += len(key) + len(value)
	}
	return bytes
}

// release is called with the engine's lock held.
func (e *Engine) release(t *tracked) {
	e.kept.triggers--
	e.kept.bytes -= size(t.metadata)
}

type workloadKey struct{ namespace, name string }

// New returns a running engine, which must be closed.
func New(o Options) *Engine {
	ctx, stop := context.WithCancel(context.Background())
	e := &Engine{Options: o, hub: watch.NewHub(o.Open, o.PollInterval, o.Log), stop: stop, workloads: map[workloadKey]*workload{}}
	e.tidying.Go(func() {
		ticker := time.NewTicker(min(o.ForgetAfter/2, 5*time.Second))
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case now := <-ticker.C:
				e.tidy(func(t *tracked) bool { return len(t.streams) == 0 && now.Sub(t.askedAt) > o.ForgetAfter })
			}
		}
	})
	return e
}

// Close drops every trigger, and waits until the brokers' connections are closed.
func (e *Engine) Close() {
	e.stop()
	e.tidying.Wait()
	e.mu.Lock()
	e.closed = true
	e.mu.Unlock()
	e.tidy(func(*tracked) bool { return true })
	e.hub.Close()
}

// track returns the state of a request's trigger, which it creates on first sight.
func (e *Engine) track(r Request) (*tracked, error) {
	if len(r.Namespace) > maxName || len(r.Name) > maxName {
		return nil, &trigger.Error{Key: "name", Problem: fmt.Sprintf("a name or namespace has at most %d characters", maxName)}
	}
	key, id := workloadKey{r.Namespace, r.Name}, fingerprint(r.Metadata)

	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil, ErrStopped
	}
	w := e.workloads[key]
	if w == nil {
		w = e.newWorkload(key)
	}
	w.mu.Lock()
	defer w.mu.Unlock()

	t := w.find(id)
	if t == nil {
		if len(w.triggers) >= maxPerWorkload {
			w.evict()
		}
		bytes := e.kept.bytes + size(r.Metadata)
		switch {
		case e.kept.triggers >= MaxTriggers:
			return nil, fmt.Errorf("%w of %d triggers", ErrLimit, MaxTriggers)
		case bytes > maxMetadata:
			return nil, fmt.Errorf("%w of %d MiB of metadata; put certificates in a named connection", ErrLimit, maxMetadata>>20)
		case len(w.triggers) >= maxPerWorkload:
			return nil, fmt.Errorf("%w of %d triggers for one workload", ErrLimit, maxPerWorkload)
		}
		t = w.add(id, r.Metadata)
		e.workloads[key] = w
		e.kept = usage{e.kept.triggers + 1, bytes}
	}
	t.askedAt = time.Now()
	t.connect()
	return t, nil
}

// tidy drops the triggers that are done with. The others pick up rotated
// credentials, which one that only has a stream open would otherwise never do.
func (e *Engine) tidy(done func(*tracked) bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for key, w := range e.workloads {
		w.mu.Lock()
		w.drop(done)
		for _, t := range w.triggers {
			t.connect()
		}
		if len(w.triggers) == 0 {
			w.close()
			delete(e.workloads, key)
		}
		w.mu.Unlock()
	}
}

type triggerID [sha256.Size]byte

func fingerprint(metadata map[string]string) triggerID {
	text := make([]byte, 0, 512)
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		for _, part := range [...]string{key, metadata[key]} {
			text = append(append(strconv.AppendInt(text, int64(len(part)), 10), ':'), part...)
		}
	}
	return sha256.Sum256(text)
}
