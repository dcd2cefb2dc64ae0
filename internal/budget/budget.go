// Package budget bounds what callers can make the scaler hold, so that it
// refuses a new trigger rather than run out of memory and fail all of them.
package budget

import (
	"errors"
	"fmt"
	"sync"
)

// ErrLimit is wrapped by every refusal.
var ErrLimit = errors.New("busyhold is at its limit")

// These limits hold however much memory there is.
const (
	MaxTriggers      = 20_000
	MaxStreams       = 20_000
	MaxBrokers       = 2000
	MaxMetadataBytes = 32 * mib
	MaxPatternBytes  = 64 * mib
)

// These histories are not charged, so that they never keep a trigger out. Their 4 MiB are in what [New] sets aside.
const (
	// MaxFineHistories go to the workloads that come first. The rest get coarse ones.
	MaxFineHistories = 100
	// MaxForgottenHistories are kept of workloads that KEDA has stopped asking about.
	MaxForgottenHistories = 1000
)

// The entries of the record of jobs that are kept beside a fine history, and beside a coarse one.
const (
	FineEntries   = 32
	CoarseEntries = 4
)

// HistoryCost is that of a coarse history. A workload has one, but each of its triggers is charged for it.
const HistoryCost = 1600

const kib, mib = 1 << 10, 1 << 20

// What each thing was measured to keep in the heap and on stacks. TestCostOfRefusal
// in test/bench fills the budget, and reports the memory really used.
const (
	triggerCost  = 12 * kib // more than half is for its part of /metrics and /status
	streamCost   = 11 * kib
	brokerCost   = 96 * kib
	queueCost    = 512
	rowCost      = 256
	workerCost   = 1400
	podWatchCost = 72 * kib
	podCost      = 2 * kib
	entryCost    = 384
	// Metadata is kept both as it was sent and as it was parsed.
	metadataCopies = 2
)

// workloadShares is how many workloads it takes, at least, to use up the budget.
const workloadShares = 8

// Usage is an amount of the things that take memory.
type Usage struct {
	Triggers, Streams, Brokers int
	// NamedQueues are in triggers' metadata. Rows are the queues and workers in their readings.
	NamedQueues, Rows int
	// Workers are those on a broker's roster, which its triggers share.
	Workers int
	// A workload that is awake has a watch on Kubernetes for its pods.
	PodWatches, Pods int
	// Entries are those of its record of jobs.
	Entries                                 int
	MetadataBytes, PatternBytes, OtherBytes int
}

func (u Usage) bytes() int64 {
	return int64(u.Triggers*(triggerCost+HistoryCost) + u.Streams*streamCost + u.Brokers*brokerCost +
		u.NamedQueues*queueCost + u.Rows*rowCost + u.Workers*workerCost + u.PodWatches*podWatchCost + u.Pods*podCost + u.Entries*entryCost +
		u.MetadataBytes*metadataCopies + u.PatternBytes + u.OtherBytes)
}

// totals are what the limits apply to.
type totals struct {
	triggers, streams, brokers  int
	metadataBytes, patternBytes int
	bytes                       int64
}

func (t totals) plus(sign int, u Usage) totals {
	t.triggers += sign * u.Triggers
	t.streams += sign * u.Streams
	t.brokers += sign * u.Brokers
	t.metadataBytes += sign * u.MetadataBytes
	t.patternBytes += sign * u.PatternBytes
	t.bytes += int64(sign) * u.bytes()
	return t
}

func (t totals) checkFixedLimits() error {
	switch {
	case t.triggers > MaxTriggers:
		return fmt.Errorf("%w of %d triggers", ErrLimit, MaxTriggers)
	case t.streams > MaxStreams:
		return fmt.Errorf("%w of %d streams", ErrLimit, MaxStreams)
	case t.brokers > MaxBrokers:
		return fmt.Errorf("%w of %d distinct broker connections", ErrLimit, MaxBrokers)
	case t.metadataBytes > MaxMetadataBytes:
		return fmt.Errorf("%w of %d MiB of metadata; put certificates in a named connection", ErrLimit, MaxMetadataBytes/mib)
	case t.patternBytes > MaxPatternBytes:
		return fmt.Errorf("%w of %d MiB of compiled patterns; use fewer counted repeats, such as x{500}", ErrLimit, MaxPatternBytes/mib)
	}
	return nil
}

// A Budget is the memory set aside for triggers, streams and brokers.
type Budget struct {
	capacity int64 // 0 if the memory limit is not known

	mu         sync.Mutex
	used       totals
	byWorkload map[string]int64
}

// New returns the budget of a process that may use memoryLimit bytes. With 0,
// only the fixed limits apply.
func New(memoryLimit int64) *Budget {
	// The rest is for the program itself, brokers' replies, and garbage that is yet to be collected.
	capacity := max(memoryLimit/8*7-96*mib, memoryLimit/4)
	return &Budget{capacity: capacity, byWorkload: map[string]int64{}}
}

// Shared is the workload to name for what several workloads use together.
const Shared = ""

// Reserve charges u to a workload until release is called, or refuses it.
func (b *Budget) Reserve(workload string, u Usage) (release func(), err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.check(workload, u); err != nil {
		return nil, err
	}
	b.add(workload, +1, u)
	return func() { b.Adjust(workload, u, Usage{}) }, nil
}

// Adjust records a change that cannot be refused, such as a workload's gaining
// pods. It may overdraw the budget, and then nothing new is admitted.
func (b *Budget) Adjust(workload string, before, after Usage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.add(workload, -1, before)
	b.add(workload, +1, after)
}

func (b *Budget) check(workload string, u Usage) error {
	total := b.used.plus(+1, u)
	if err := total.checkFixedLimits(); err != nil || b.capacity == 0 {
		return err
	}
	if share := b.capacity / workloadShares; workload != Shared && b.byWorkload[workload]+u.bytes() > share {
		return fmt.Errorf("%w of %d MiB of memory for one workload's triggers and streams; raise busyhold's memory limit", ErrLimit, share/mib)
	}
	if total.bytes > b.capacity {
		return fmt.Errorf("%w of %d MiB of memory for triggers, streams and brokers (it has %d, %d and %d); raise busyhold's memory limit",
			ErrLimit, b.capacity/mib, b.used.triggers, b.used.streams, b.used.brokers)
	}
	return nil
}

func (b *Budget) add(workload string, sign int, u Usage) {
	b.used = b.used.plus(sign, u)
	b.byWorkload[workload] += int64(sign) * u.bytes()
	if b.byWorkload[workload] == 0 {
		delete(b.byWorkload, workload)
	}
}
