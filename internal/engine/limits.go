package engine

import (
	"errors"
	"fmt"

	"golang.org/x/sync/semaphore"
)

// ErrLimit is wrapped by the refusal of a trigger or a stream for which there is no room.
var ErrLimit = errors.New("busyhold is at its limit")

// docs/limits.md lists these for users.
const (
	// triggersPer128MiB sets the number of triggers from the memory limit, up to maxTriggers.
	triggersPer128MiB = 1000
	maxTriggers       = 20_000
	triggersPerBroker = 4
	// maxPerWorkload bounds the triggers of one workload, with those that edits leave behind, and its streams.
	maxPerWorkload = 250
	// A trigger counts once more for each so many bytes of metadata and compiled patterns, and for each so many named queues.
	bytesPerTrigger, queuesPerTrigger = 8 << 10, 20

	maxName = 253
)

// A limit caps the count of something that takes memory, so that one too many
// is refused, and the process is not killed with all the others.
type limit struct {
	room    *semaphore.Weighted
	refusal error
}

func newLimit(most int64, what string) limit {
	return limit{semaphore.NewWeighted(most), fmt.Errorf("%w of %d %s; raise busyhold's memory limit, or run a second busyhold", ErrLimit, most, what)}
}

func (l limit) take(n int) error {
	if !l.room.TryAcquire(int64(n)) {
		return l.refusal
	}
	return nil
}

func (l limit) giveBack(n int) { l.room.Release(int64(n)) }

type limits struct{ triggers, streams, brokers limit }

// limitsFor returns the limits of a process that may use so many bytes, or the highest for 0.
func limitsFor(memory int64) limits {
	triggers := int64(maxTriggers)
	if memory > 0 {
		triggers = min(triggers, (memory>>20)*triggersPer128MiB/128)
	}
	return limits{
		triggers: newLimit(triggers, "triggers (a large one counts as several)"),
		streams:  newLimit(triggers, "streams"),
		brokers:  newLimit(triggers/triggersPerBroker, "broker connections"),
	}
}

var (
	errTooManyTriggers = fmt.Errorf("%w of %d triggers for one workload (a large one counts as several)", ErrLimit, maxPerWorkload)
	errTooManyStreams  = fmt.Errorf("%w of %d streams for one workload", ErrLimit, maxPerWorkload)
)

// weight is how many triggers this one counts as. Each of its streams counts as many.
func (t *tracked) weight() int {
	bytes := t.settings.PatternBytes
	for key, value := range t.metadata {
		bytes += len(key) + len(value)
	}
	return 1 + bytes/bytesPerTrigger + len(t.settings.Query.Queues)/queuesPerTrigger
}

// load is what the workload has towards [maxPerWorkload].
func (w *workload) load() (triggers, streams int) {
	for _, t := range w.triggers {
		triggers += t.weight()
		streams += t.weight() * len(t.streams)
	}
	return triggers, streams
}
