package guard

import (
	"context"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/marks"
	"github.com/busyhold/busyhold/internal/policy"
)

const (
	// roundEvery is the least time between two writes to one pod.
	roundEvery = time.Second
	retryAfter = 5 * time.Second
)

// A Change is a pod that does not carry the marks that it should.
type Change struct {
	Pod   *kube.Pod
	Owner marks.Owner
	Want  policy.Marks
}

// protects reports whether the change makes the pod safer.
func (c Change) protects() bool {
	has := c.Pod.Marks.Marks()
	return c.Want.Cost > has.Cost || (c.Want.Pin && !has.Pin)
}

// A Marker stores the marks of one workload.
type Marker struct {
	guard *Guard

	mu      sync.Mutex
	pending []Change
	running bool
	err     error
}

// NewMarker returns a marker, which holds nothing while it has nothing to write.
func (g *Guard) NewMarker() *Marker { return &Marker{guard: g} }

// Set replaces the changes that are waiting, so that none is made after it has
// stopped being wanted.
func (m *Marker) Set(changes []Change) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pending = changes
	if len(changes) == 0 {
		m.err = nil
	} else if !m.running {
		m.running = true
		m.guard.running.Go(m.run)
	}
}

// Err returns why the changes that are waiting could not be made.
func (m *Marker) Err() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.err
}

func (m *Marker) run() {
	for {
		delay := roundEvery
		if !m.round(m.guard.ctx) {
			delay = retryAfter
		}
		if !m.guard.pause(delay) || m.finish() {
			return
		}
	}
}

// round patches each pod once at most, and reports whether all went well.
func (m *Marker) round(ctx context.Context) bool {
	var failure error
	done := map[string]bool{}
	for ctx.Err() == nil {
		c, ok := m.next(done)
		if !ok {
			break
		}
		done[c.Pod.Name] = true
		// After a conflict, the next decision sees the pod as it is now.
		err := m.guard.patch(ctx, c.Pod.ObjectMeta, c.Pod.Marks.Changes(c.Owner, c.Want))
		if err != nil && !apierrors.IsConflict(err) && ctx.Err() == nil {
			failure = err
			m.fail(err)
		}
	}
	m.fail(failure)
	return failure == nil
}

func (m *Marker) next(done map[string]bool) (Change, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	i := slices.IndexFunc(m.pending, func(c Change) bool { return !done[c.Pod.Name] && c.protects() })
	if i < 0 {
		i = slices.IndexFunc(m.pending, func(c Change) bool { return !done[c.Pod.Name] })
	}
	if i < 0 {
		return Change{}, false
	}
	c := m.pending[i]
	m.pending = slices.Delete(m.pending, i, i+1)
	return c, true
}

// fail keeps the first of a run of errors, so that the reason given stays the same.
func (m *Marker) fail(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil && m.err == nil {
		m.guard.log.Warn("falling back to hold", "err", err)
	}
	if err == nil || m.err == nil {
		m.err = err
	}
}

func (m *Marker) finish() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.running = len(m.pending) > 0
	return !m.running
}
