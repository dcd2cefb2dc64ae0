package engine

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/busyhold/busyhold/internal/budget"
	"github.com/busyhold/busyhold/internal/jobsystem"
	"github.com/busyhold/busyhold/internal/policy"
	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/internal/trigger"
)

// tracked is the state of one trigger. Its workload's lock guards it.
type tracked struct {
	workload *workload
	id       triggerID
	serial   int // its ID for the policy
	metadata map[string]string
	settings trigger.Settings
	invalid  error // from parsing the metadata
	observes bool  // even if the settings are invalid
	askedAt  time.Time
	streams  []chan struct{}
	release  func()       // gives its memory back to the budget
	observed budget.Usage // the part of its charge that follows its reading and its pods

	subscription *subscription
	refused      error // why there is no subscription
	reading      reading
	refreshedAt  atomic.Pointer[time.Time] // for the call that follows; needs no lock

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

	group  group
	trust  status.Trust
	answer policy.Answer
	err    error // what KEDA is told instead, if set

	log decisionLog
}

func newTracked(w *workload, id triggerID, metadata map[string]string) *tracked {
	w.admitted++
	t := &tracked{workload: w, id: id, serial: w.admitted, metadata: metadata, slot: -1, lastSlot: -1, err: errUnread, log: newDecisionLog()}
	// An invalid trigger is kept too, so that explain can say what is wrong with it.
	t.settings, t.invalid = jobsystem.Builtin.Parse(metadata)
	t.observes = jobsystem.Builtin.Observes(metadata)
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
	if err == nil && t.subscription != nil && c == *t.subscription.Connection() {
		return
	}

	t.disconnect()
	t.reading = reading{}
	if err == nil {
		t.subscription, err = e.hub.Subscribe(c, t.settings.Query, t.receive)
	}
	t.refused = err
	t.workload.decide(time.Now())
}

func (t *tracked) disconnect() {
	if t.subscription != nil {
		t.subscription.Cancel()
		t.subscription = nil
	}
}

func (t *tracked) receive(from *subscription, r reading) {
	t.workload.mu.Lock()
	defer t.workload.mu.Unlock()
	if t.subscription != from {
		return
	}
	t.reading = r
	if t.workload.staysAsleep(r.At) {
		return
	}
	// One poll serves all of the workload's triggers on a broker, and the last to get it decides.
	awaits := func(other *tracked) bool { return other.awaitsReading(from, r.At) }
	if !slices.ContainsFunc(t.workload.triggers, awaits) {
		t.workload.decide(time.Now())
	}
}

// chargeForReading tells the budget how large the trigger's reading and its workload have become.
func (t *tracked) chargeForReading(pods int) {
	// Of a brokerwide roster, which all triggers share, an answer has copies of the workload's own workers.
	own := cmp.Or(t.answer.Snapshot, &t.reading.Snapshot)
	usage := budget.Usage{Rows: len(own.Queues) + len(own.Workers), Pods: pods}
	// The workload's triggers share these.
	if t.slot == 0 {
		usage.PodWatches, usage.Entries = min(1, pods), len(t.workload.past.stopped)
	}
	t.chargeFor(usage)
}

func (t *tracked) chargeFor(observed budget.Usage) {
	if observed != t.observed {
		t.workload.engine.budget.Adjust(t.workload.String(), t.observed, observed)
		t.observed = observed
	}
}

// awaitsReading reports whether a poll that began at the given time has yet to deliver to the trigger.
func (t *tracked) awaitsReading(from *subscription, began time.Time) bool {
	return t.subscription != nil && t.subscription.Connection() == from.Connection() && t.reading.At.Before(began)
}

// settle records the outcome of a decision, and wakes the streams if it is news to them.
func (t *tracked) settle(answer policy.Answer, err error) {
	woke := answer.Active && !t.answer.Active
	t.answer, t.err = answer, err
	if woke {
		for _, stream := range t.streams {
			select {
			case stream <- struct{}{}:
			default:
			}
		}
	}
}
