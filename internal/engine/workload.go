package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/busyhold/busyhold/internal/guard"
	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/policy"
	"github.com/busyhold/busyhold/internal/trigger"
)

// A workload is the triggers of one namespace and name. They are decided
// under one lock, because a pod is busy if any of them says so.
type workload struct {
	workloadKey
	engine *Engine

	mu       sync.Mutex
	triggers []*tracked     // in the order first asked about
	cluster  *kube.Workload // nil without Kubernetes, like marker and keeper
	marker   *guard.Marker
	keeper   *guard.Keeper
	object   *kube.ScaledObject // as last seen, or nil
	removals removals
}

func (e *Engine) newWorkload(key workloadKey) *workload {
	w := &workload{workloadKey: key, engine: e}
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
		t.settle(policy.Assessment{}, policy.Decision{}, errDropped)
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

// evaluate decides afresh for one trigger, from memory.
func (w *workload) evaluate(t *tracked, now time.Time) {
	view := w.view()
	owners := w.assign(view.Object)
	t.target = w.targetOf(t, view)

	if err := cmp.Or(t.unreadable(), blocked(t, view)); err != nil {
		t.settle(policy.Assessment{}, policy.Decision{}, err)
	} else {
		others := t.otherAssessments(owners, now)
		a := t.history.Assess(t.reading.Snapshot, t.target, now)
		t.settle(a, t.history.Decide(a, others, t.target, now), nil)
	}

	w.mark(t, view)
	w.keepAwake(view, owners, now)
	event, news := t.story.update(t, now)
	if news {
		w.engine.Log.Debug(event.Message, "namespace", w.namespace, "name", w.name, "reason", event.Reason)
		if t.slot >= 0 {
			w.engine.Guard.Record(view.Object, event)
		}
	}
}

func (w *workload) view() kube.View {
	if w.cluster == nil {
		return kube.View{Err: kube.ErrNoAccess, Target: policy.Target{Unknown: kube.ErrNoAccess.Error()}}
	}
	return w.cluster.View()
}

// blocked returns why what Kubernetes has said so far is not enough to decide on.
func blocked(t *tracked, view kube.View) error {
	switch {
	case errors.Is(view.Err, kube.ErrPending):
		return view.Err
	case t.settings.ScaleIn == trigger.IdleFirst && errors.Is(view.Err, kube.ErrNoAccess):
		return fmt.Errorf("scaleIn: idle-first marks pods, but %w. Grant it get, list, watch and patch on pods, "+
			"and list and watch on scaledobjects and deployments (the chart's rbac values do), or use scaleIn: auto", view.Err)
	}
	return nil
}

// mark hands the guard the changes that a trigger's decision calls for. Only
// a real ScaledObject's own triggers get that far.
func (w *workload) mark(t *tracked, view kube.View) {
	if w.marker == nil || (t.slot < 0 && view.Err == nil) {
		return
	}
	// The marks are the workload's, so one broker's outage leaves them to the other triggers.
	if t.err != nil && slices.ContainsFunc(w.triggers, func(other *tracked) bool { return other.slot >= 0 && other.err == nil }) {
		return
	}
	var changes []guard.Change
	for i, v := range t.decision.Pods {
		if v.Want != v.Pod.Marks {
			changes = append(changes, guard.Change{Pod: view.Pods[i], Owner: view.Object.Owner(), Want: v.Want})
		}
	}
	w.marker.Set(changes)
	if t.err == nil && view.Err == nil {
		w.removals.update(t.decision.Pods)
	}
}
