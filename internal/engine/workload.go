package engine

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/busyhold/busyhold/internal/guard"
	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/policy"
	"github.com/busyhold/busyhold/internal/record"
	"github.com/busyhold/busyhold/internal/status/history"
)

// A workload is the triggers of one namespace and name. They are decided
// together, because a pod is busy if any of them says so.
type workload struct {
	workloadKey
	engine *Engine

	mu       sync.Mutex
	triggers []*tracked     // in the order first asked about
	cluster  *kube.Workload // nil without Kubernetes, like marker and keeper
	marker   *guard.Marker
	keeper   *guard.Keeper
	object   *kube.ScaledObject // as last seen, or nil
	record   record.Record
	past     *past
	// estimator follows the observers' answers.
	estimator history.Estimator

	decidedAt     time.Time
	plans         [groups]*decided
	inputTriggers []policy.Trigger // kept only to be filled again
	// refreshBegan is when a call last asked for new readings. An older one has failed to arrive.
	refreshBegan time.Time
	admitted     int // triggers, ever
}

func (e *Engine) newWorkload(key workloadKey) *workload {
	w := &workload{workloadKey: key, engine: e, past: e.pastFor(key)}
	if e.Cluster != nil {
		w.cluster, w.marker, w.keeper = e.Cluster.Open(key.namespace, key.name), e.Guard.NewMarker(), e.Guard.NewKeeper()
	}
	return w
}

func (w *workload) close() {
	if w.cluster != nil {
		w.marker.Set(nil)
		w.keeper.Withdraw()
		w.cluster.Close()
	}
}

func (w *workload) find(id triggerID) *tracked {
	for _, t := range w.triggers {
		if t.id == id {
			return t
		}
	}
	return nil
}

// drop removes the triggers that are done with. It needs the engine's lock too.
func (w *workload) drop(done func(*tracked) bool) {
	w.triggers = slices.DeleteFunc(w.triggers, func(t *tracked) bool {
		if !done(t) {
			return false
		}
		t.release()
		t.disconnect()
		t.refused = errDropped
		t.settle(policy.Answer{}, errDropped)
		return true
	})
}

var errDropped = errors.New("the trigger was dropped while it was being read")

// evict drops the trigger that was asked about longest ago, of those with no stream.
func (w *workload) evict() {
	var oldest *tracked
	for _, t := range w.triggers {
		if len(t.streams) == 0 && (oldest == nil || t.askedAt.Before(oldest.askedAt)) {
			oldest = t
		}
	}
	w.drop(func(t *tracked) bool { return t == oldest })
}

func (w *workload) state() kube.WorkloadState {
	if w.cluster == nil {
		return kube.WorkloadState{Err: kube.ErrNoAccess, Target: policy.Target{Unknown: kube.ErrNoAccess.Error()}}
	}
	return w.cluster.State()
}
