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
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/busyhold/busyhold/internal/budget"
	"github.com/busyhold/busyhold/internal/guard"
	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/panics"
	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/internal/trigger/config"
	"github.com/busyhold/busyhold/scalers"
)

const (
	// maxPerWorkload is how many versions of one workload's triggers are kept;
	// past it, the one asked about longest ago makes room.
	maxPerWorkload = 100
	maxName        = 253
)

// ErrStopped answers a request that comes after [Engine.Close].
var ErrStopped = errors.New("busyhold is stopping")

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
	// NoKeepAwake stops busyhold from setting KEDA's force-activation annotation.
	NoKeepAwake bool
	// MemoryLimit is how many bytes the process may use, or 0 if that is not known.
	MemoryLimit int64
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
	hub     *hub
	stop    context.CancelFunc
	tidying sync.WaitGroup
	budget  *budget.Budget
	catcher *panics.Catcher
	// refusedObservers limits the log, which is the only place where such a refusal shows.
	refusedObservers rate.Sometimes

	mu        sync.Mutex // taken before any workload's
	workloads map[workloadKey]*workload
	pasts     pasts
	closed    bool
}

func size(metadata map[string]string) (bytes int) {
	for key, value := range metadata {
		bytes += len(key) + len(value)
	}
	return bytes
}

type workloadKey struct{ namespace, name string }

func (k workloadKey) String() string { return k.namespace + "/" + k.name }

func (r Request) workload() workloadKey { return workloadKey{r.Namespace, r.Name} }

// New returns a running engine, which must be closed.
func New(o Options) *Engine {
	ctx, stop := context.WithCancel(context.Background())
	e := &Engine{
		Options: o, stop: stop, budget: budget.New(o.MemoryLimit), catcher: panics.NewCatcher(o.Log),
		workloads: map[workloadKey]*workload{}, pasts: pasts{},
	}
	e.refusedObservers.Interval = time.Minute
	e.hub = newHub(o.Open, o.PollInterval, e.budget, o.Log)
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
	key, id := r.workload(), fingerprint(r.Metadata)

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
		var err error
		if t, err = w.admit(id, r.Metadata); err != nil {
			// KEDA does have another request to send, so none of these may stand in for it.
			for _, other := range w.triggers {
				other.polls = 0
			}
			return nil, err
		}
		e.workloads[key] = w
		delete(e.pasts, key)
	}
	t.askedAt = time.Now()
	t.connect()
	return t, nil
}

// admit adds a trigger to the workload, if the limits leave room for it.
func (w *workload) admit(id triggerID, metadata map[string]string) (*tracked, error) {
	if len(w.triggers) >= maxPerWorkload {
		w.evict()
	}
	if len(w.triggers) >= maxPerWorkload {
		return nil, fmt.Errorf("%w of %d triggers for one workload", budget.ErrLimit, maxPerWorkload)
	}
	t := newTracked(w, id, metadata)
	release, err := w.engine.budget.Reserve(w.String(), budget.Usage{
		Triggers: 1, NamedQueues: len(t.settings.Query.Queues), MetadataBytes: size(metadata), PatternBytes: t.settings.PatternBytes,
	})
	if err != nil {
		return nil, err
	}
	t.release = func() {
		release()
		t.chargeFor(budget.Usage{})
	}
	w.triggers = append(w.triggers, t)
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
			e.pasts.keep(key, w.past)
		}
		w.mu.Unlock()
	}
	e.pasts.expire(time.Now())
}

type triggerID [sha256.Size]byte

func fingerprint(metadata map[string]string) triggerID {
	// Each of KEDA's calls comes here, and slices of a fixed size stay on the stack.
	keys, text := make([]string, 0, 16), make([]byte, 0, 512)
	for key := range metadata {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	for _, key := range keys {
		for _, part := range [...]string{key, metadata[key]} {
			text = append(append(strconv.AppendInt(text, int64(len(part)), 10), ':'), part...)
		}
	}
	return sha256.Sum256(text)
}
