package sidekiq

import "fmt"

// These bound the memory that one Redis can take, whatever it holds.
const (
	// maxProcesses is how many members the set `processes` may have.
	maxProcesses = 10_000
	// maxRosterSize is the memory for what is remembered of them, in bytes.
	maxRosterSize = 12 << 20
	// maxAnnouncedQueues is how many different queues they may serve.
	maxAnnouncedQueues = 40_000
	// maxQueueNames is how many members the set `queues` may have, for a pattern to be tried on them.
	maxQueueNames = 50_000
	// maxQueues is how many queues one query may select.
	maxQueues = 10_000
	// maxQueuesSize is the memory for what is remembered of all the selected queues, in bytes.
	maxQueuesSize = 16 << 20
	// maxAnswersSize is the memory for the snapshots of one read, in bytes.
	maxAnswersSize = 24 << 20
)

// About how many bytes each thing takes, apart from its text.
const (
	processSize        = 704
	announcedQueueSize = 32
	queueStateSize     = 512
	// These are in a snapshot.
	queueSize  = 136
	workerSize = 144
	jobSize    = 128
)

var (
	errRosterTooLarge  = fmt.Errorf("the processes' names and lists of queues are over the limit of %d MiB or %d queues", maxRosterSize>>20, maxAnnouncedQueues)
	errTooManyQueues   = fmt.Errorf("the triggers on this Redis select too many queues for the limit of %d MiB", maxQueuesSize>>20)
	errAnswersTooLarge = fmt.Errorf("the triggers on this Redis cover too many queues and workers for the limit of %d MiB, and this is one of the larger", maxAnswersSize>>20)
)

// A budget shares out maxAnswersSize among the queries of a read. It may run a
// quarter over for small queries, so that the large ones cannot fail those.
type budget struct{ left, share int }

func newBudget(queries int) *budget {
	return &budget{left: maxAnswersSize, share: maxAnswersSize / 4 / max(1, queries)}
}

func (b *budget) spend(size int) error {
	if size > b.left && size > b.share {
		return errAnswersTooLarge
	}
	b.left -= size
	return nil
}
