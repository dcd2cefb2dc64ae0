package sidekiq

import (
	"fmt"

	"github.com/busyhold/busyhold/scalers"
)

// These bound what is read from one Redis, and remembered of it.
const (
	// maxProcesses is how many members the set `processes` may have.
	maxProcesses = 10_000
	// maxInfo is how long their descriptions may be in all. That of a process with 500 queues is about 35 KB.
	maxInfo = 16 << 20
	// maxPruned is how many silent processes are remembered after Sidekiq has forgotten them.
	maxPruned = 1000
	// maxListedJobs is how many running jobs are told apart. The rest are only counted.
	maxListedJobs = 100_000
	// maxQueueNames is how many members the set `queues` may have, for a pattern to be tried on them.
	maxQueueNames = 50_000
	// maxQueues is how many queues one query may select.
	maxQueues = 10_000
	// maxRecurring is how many recurring jobs of one gem are read.
	maxRecurring = 1000
	// maxSelected is how many all the queries may select. Past it, those with more than an equal share fail.
	maxSelected = 50_000
)

var (
	errTooMuchInfo      = fmt.Errorf("the processes' descriptions, which list their queues, are over the limit of %d MiB", maxInfo>>20)
	errTooManyRecurring = fmt.Errorf("there are more than %d, or they take over %s to read", maxRecurring, largeReadsFor)
	errTooManyQueues    = fmt.Errorf("more than %d queues %w; narrow the pattern", maxQueues, scalers.ErrUnsuitable)
	errTooManySelected  = fmt.Errorf("the triggers on this Redis select more than %d queues, and this is one of the larger", maxSelected)
)
