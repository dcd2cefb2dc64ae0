package engine

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/busyhold/busyhold/internal/budget"
	"github.com/busyhold/busyhold/internal/policy"
	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/internal/watch"
)

var errUnread = errors.New("the broker has not been read yet")

// tracked is the state of one trigger. Its workload's lock guards it.
type tracked struct {
	workload *workload
	id       triggerID
	metadata map[string]string
	settings trigger.Settings
	invalid  error // from parsing the metadata
	askedAt  time.Time
	streams  []chan struct{}
	release  func()       // gives its memory back to the budget
	observed budget.Usage // the part of its charge that follows its reading and its pods

	connection   trigger.Connection
	subscription *watch.Subscription
	refused      error // why there is no subscription
	reading      watch.Reading
	refreshedAt  atomic.Pointer[time.Time] // for the call that follows; needs no lock
	// othersReadSince is how recent the readings of the other triggers must be to count.
	othersReadSince time.Time

	// slot is the position in the ScaledObject's Triggers of the one that this is, or -1.
	slot int
	// index is its position among all of the ScaledObject's triggers, if slot is set.
	index int
	// lastSlot is the slot that it last had, or -1.
	lastSlot int
	// twinIndexes are the further triggers for which KEDA sends this same request.
	twinIndexes []int
	// polls counts the times that KEDA has asked and been answered.
	polls int

	history    *policy.History
	assessment policy.Assessment
	target     policy.Target
	decision   policy.Decision
	err        error // if set, assessment and decision are zero

	story story
}

func newTracked(w *workload, id triggerID, metadata map[string]string) *tracked {
	t := &tracked{workload: w, id: id, metadata: metadata, slot: -1, lastSlot: -1, err: errUnread, story: newStory()}
	// An invalid trigger is kept too, so that explain can say what is wrong with it.
	t.settings, t.invalid = trigger.Parse(metadata)
	t.history = policy.NewHistory(t.settings)
	return t
}

// connect subscribes to the broker, again if its credentials have changed.
func (t *tracked) connect() {
	e := t.workload.engine
	err := t.invalid
	var c trigger.Connection
	if err == nil {
		c, err = e.Config.Resolve(t.workload.namespace, t.settings)
	}
	if err == nil && t.subscription != nil && c == t.connection {
		return
	}

	t.disconnect()
	t.connection, t.reading = c, watch.Reading{}
	if err == nil {
		t.subscription, err = e.hub.Subscribe(c, t.settings.Query, func(r watch.Reading) { t.receive(c, r) })
	}
	t.refused = err
	t.evaluate(time.Now())
}

func (t *tracked) disconnect() {
	if t.subscription != nil {
		t.subscription.Cancel()
		t.subscription = nil
	}
}

func (t *tracked) receive(from trigger.Connection, r watch.Reading) {
	t.workload.mu.Lock()
	defer t.workload.mu.Unlock()
	if t.subscription != nil && t.connection == from {
		t.reading = r
		t.evaluate(time.Now())
	}
}

// evaluate decides for the trigger, and makes a panic on the way its own error.
func (t *tracked) evaluate(now time.Time) {
	if err := t.workload.engine.catcher.Catch(func() { t.workload.evaluate(t, now) }); err != nil {
		t.history = policy.NewHistory(t.settings) // the panic may have left it half updated
		t.settle(policy.Assessment{}, policy.Decision{}, err)
	}
	usage := budget.Usage{Rows: len(t.reading.Queues) + len(t.reading.Workers), Pods: len(t.target.Pods)}
	if t.slot == 0 && usage.Pods > 0 {
		usage.PodWatches = 1 // the workload's triggers share it
	}
	t.chargeFor(usage)
}

func (t *tracked) chargeFor(observed budget.Usage) {
	if observed != t.observed {
		t.workload.engine.budget.Adjust(t.workload.String(), t.observed, observed)
		t.observed = observed
	}
}

// unreadable returns why there is no snapshot to decide on.
func (t *tracked) unreadable() error {
	switch {
	case t.refused != nil:
		return t.refused
	case t.reading.At.IsZero():
		return errUnread
	}
	return t.reading.Err
}

// settle records the outcome of an evaluation, and wakes the streams if it is news to them.
func (t *tracked) settle(a policy.Assessment, d policy.Decision, err error) {
	woke := d.Active && !t.decision.Active
	t.assessment, t.decision, t.err = a, d, err
	if woke {
		for _, stream := range t.streams {
			select {
			case stream <- struct{}{}:
			default:
			}
		}
	}
}
