package engine

import (
	"regexp"

	"github.com/busyhold/busyhold/internal/policy"
	"github.com/busyhold/busyhold/scalers"
)

var (
	anyQueue = regexp.MustCompile(``)
	// aliveQueues are sidekiq_alive's, one for each host that there has been.
	aliveQueues = regexp.MustCompile(`sidekiq[-_]alive-`)
)

// query is the trigger's own, with the queues that have been learned for it.
func (t *tracked) query() scalers.Query {
	q := t.settings.Query
	switch {
	case t.queues.Unknown:
		q.Pattern, q.Exclude, q.Inferred = anyQueue, aliveQueues, true
	case t.queues.Names != nil:
		q.Queues, q.Inferred = t.queues.Names, true
	}
	return q
}

// followQueues has the triggers read the chosen queues, and reports whether that changed any.
// Such a trigger is unread again, so that nothing is decided on a reading of other queues.
func followQueues(triggers []*tracked, choices map[int]policy.QueueChoice) (changed bool) {
	for _, t := range triggers {
		choice, isChosen := choices[t.serial]
		if !isChosen || choice.Equal(t.queues) {
			continue
		}
		t.queues, t.reading, changed = choice, reading{}, true
		if t.subscription != nil {
			t.subscription = t.subscription.replace(t.query())
		}
	}
	return changed
}
