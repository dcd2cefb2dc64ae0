package guard

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/kube/marks"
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

// A Marker writes the marks of one workload's pods.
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
		select {
		case <-m.guard.ctx.Done():
			return
		case <-time.After(delay):
		}
		if m.stopIfIdle() {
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
		// A conflict is no failure: the next decision sees the pod as it is now, and asks again.
		err := patchAnnotations(ctx, m.guard.pods, c.Pod.Ref, c.Pod.Marks.Changes(c.Owner, c.Want))
		if err != nil && !apierrors.IsConflict(err) && ctx.Err() == nil {
			failure = fmt.Errorf("cannot patch pod %s: %w", c.Pod.Name, err)
			m.setErr(failure)
		}
	}
	m.setErr(failure)
	return failure == nil
}

// next takes a change to a pod that is not done yet. Changes that protect a pod go first.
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

// setErr keeps the first of a run of errors, so that the reason shown to the user stays the same.
func (m *Marker) setErr(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil && m.err == nil {
		m.guard.log.Warn("falling back to hold", "err", err)
	}
	if err == nil || m.err == nil {
		m.err = err
	}
}

func (m *Marker) stopIfIdle() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.running = len(m.pending) > 0
	return !m.running
}
