package rabbitmq

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

// rememberDeletion outlasts a round of waking and sleeping, so that the warning stays up through it.
const rememberDeletion = time.Hour

// suspect says why the query's choice of queues is likely a mistake, or is empty.
func (s *source) suspect(query scalers.Query, sel *selection, now time.Time) string {
	for _, q := range sel.queues {
		if meant := s.inAnotherCase(q); meant != "" && !query.Selects(meant) {
			return s.misspelt(q, meant)
		}
		if query.Missing == scalers.MissingIsSuspect && !q.exists() && slices.Contains(query.Queues, q.name) {
			return fmt.Sprintf("queue %q does not exist in vhost %q; check the name, unless it has yet to be used", q.name, s.vhost)
		}
		if query.Missing == scalers.MissingWakes && q.deletedAt.After(now.Add(-rememberDeletion)) {
			return fmt.Sprintf("Queue %q has been deleted. If it goes with its last consumer, as an auto-delete queue does, "+
				"missingQueue: wake starts and stops the workload for ever; make the queue permanent, or use empty", q.name)
		}
	}
	return ""
}

// inAnotherCase returns the name under which a missing queue does exist, or "".
func (s *source) inAnotherCase(missing *queue) string {
	if missing.exists() {
		return ""
	}
	for name, q := range s.catalog.queues {
		if strings.EqualFold(name, missing.name) && q.exists() && !q.seenAt.IsZero() {
			return name
		}
	}
	return ""
}

func (s *source) misspelt(q *queue, meant string) string {
	return fmt.Sprintf("queue %q does not exist in vhost %q, but %q does; letter case counts", q.name, s.vhost, meant)
}
