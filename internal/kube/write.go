package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/busyhold/busyhold/internal/kube/marks"
	"github.com/busyhold/busyhold/internal/policy"
)

// roundEvery is the least time between two writes of an outbox to one object.
const roundEvery = time.Second

// A Change is a pod that does not carry the marks that it should.
type Change struct {
	Pod  *Pod
	Want policy.Marks
}

// Mark replaces the changes to pods that are waiting. A pod is patched only as it was
// read, so Mark has to be called again for as long as a change is wanted.
func (w *Workload) Mark(changes []Change) {
	var protecting, releasing, pins []write
	for _, c := range changes {
		has := c.Pod.Marks.Marks()
		to := func(next policy.Marks) write { return write{c.Pod.Ref, c.Pod.Marks.Changes(w.object.Owner(), next)} }
		// A cluster may forbid pins, so one never shares a patch with a cost.
		switch costOnly := (policy.Marks{Cost: c.Want.Cost, Pin: has.Pin}); {
		case c.Want.Cost > has.Cost:
			protecting = append(protecting, to(costOnly))
		case c.Want.Cost < has.Cost:
			releasing = append(releasing, to(costOnly))
		default:
			pins = append(pins, to(c.Want))
		}
	}
	w.costs.set(w.cluster.queue, append(protecting, releasing...))
	w.pins.set(w.cluster.queue, pins)
}

// Annotate is [Workload.Mark] for the ScaledObject. An empty patch withdraws the last.
func (w *Workload) Annotate(patch marks.Patch) {
	var writes []write
	if w.object != nil {
		writes = []write{{w.object.Ref, patch}}
	}
	w.annotations.set(w.cluster.queue, writes)
}

// Writes says how a workload's writes are faring.
type Writes struct {
	// Costs, Pins and Annotations say why the wanted changes of that kind could not be made.
	Costs, Pins, Annotations error
	// Annotating means that the ScaledObject does not show the wanted annotations yet.
	Annotating bool
}

// Writes reads from memory. A nil workload has none.
func (w *Workload) Writes() (s Writes) {
	if w != nil {
		_, s.Costs = w.costs.status()
		_, s.Pins = w.pins.status()
		s.Annotating, s.Annotations = w.annotations.status()
	}
	return s
}

type write struct {
	object Ref
	patch  marks.Patch
}

// An outbox holds the writes of one kind that a workload's last decision asked for.
// Each decision replaces them, so that none is made after it has stopped being wanted.
type outbox struct {
	resource schema.GroupVersionResource

	mu      sync.Mutex
	waiting []write
	// wanted outlasts waiting, until a decision has seen that nothing is left to write.
	wanted bool
	// queued means that a round is running or will, so that adding one would cut its delay short.
	queued bool
	// err is the first of a run of errors, so that the reason shown to the user stays the same.
	err error
}

func (o *outbox) set(q queue, writes []write) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.waiting = slices.DeleteFunc(writes, func(w write) bool { return len(w.patch) == 0 })
	o.wanted = len(o.waiting) > 0
	if !o.wanted {
		o.err = nil
	} else if !o.queued {
		o.queued = true
		q.Add(o)
	}
}

func (o *outbox) status() (wanted bool, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.wanted, o.err
}

// run is one round, in which each object is patched once at most.
func (o *outbox) run(ctx context.Context, c *Cluster) error {
	var failure error
	done := map[string]bool{}
	for w, ok := o.next(done); ok; w, ok = o.next(done) {
		// A conflict is no failure: the next decision sees the object as it is now, and asks again.
		if err := patchAnnotations(ctx, c.writer.Resource(o.resource), w.object, w.patch); err != nil && !apierrors.IsConflict(err) {
			failure = fmt.Errorf("cannot patch %s: %w", w.object.NamespacedName, err)
			o.report(failure)
		}
	}
	if len(done) > 0 && failure == nil {
		o.report(nil)
		c.queue.AddAfter(o, roundEvery)
	}
	return failure
}

// next takes the first write to an object that is not done. A round that finds none is the last.
func (o *outbox) next(done map[string]bool) (write, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	i := slices.IndexFunc(o.waiting, func(w write) bool { return !done[w.object.Name] })
	if i < 0 {
		o.queued = len(done) > 0
		return write{}, false
	}
	w := o.waiting[i]
	o.waiting = slices.Delete(o.waiting, i, i+1)
	done[w.object.Name] = true
	return w, true
}

func (o *outbox) report(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err != nil {
		err = cmp.Or(o.err, err)
	}
	o.err = err
}
