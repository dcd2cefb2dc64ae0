package sidekiq

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/internal/redis"
)

// To Redis a misspelt queue is just an empty one, and a forgotten one is nobody's
// business. This is how often both are looked for.
const checkChoiceEvery = 10 * time.Second

// A use says whether Sidekiq has been seen to use a queue.
type use int

const (
	unchecked use = iota
	unused
	used
)

// choiceCheck is what the last look at the queries' choice of queues found.
type choiceCheck struct {
	at time.Time
	// waiting has the queues that processes serve, that no query selects, and in which jobs waited.
	waiting map[string]bool
}

func (s *source) checkChoice(ctx context.Context, idx index) error {
	if s.now().Sub(s.choice.at) < checkChoiceEvery {
		return nil
	}
	s.choice.at = s.now()
	if err := s.findUnused(ctx, idx); err != nil {
		return err
	}
	return s.findNeglected(ctx, idx)
}

// findUnused looks up the selected queues that Sidekiq has not been seen to use.
func (s *source) findUnused(ctx context.Context, idx index) error {
	var doubtful []*queue
	for _, q := range s.queues {
		if q.use != used {
			doubtful = append(doubtful, q)
		}
	}
	// A warning is not worth a request that has no bound.
	if len(doubtful) == 0 || !s.link.BoundsSets() {
		return nil
	}
	if err := s.readQueueNames(ctx, &idx); err != nil || idx.queuesErr != nil {
		return err
	}
	for _, q := range doubtful {
		q.use = unused
	}
	for _, name := range s.knownQueues(idx.queues) {
		if q := s.queues[name]; q != nil {
			q.use = used
		}
	}
	return nil
}

// findNeglected finds the queues that processes serve and no query selects, in which jobs waited at two looks in a row.
func (s *source) findNeglected(ctx context.Context, idx index) error {
	directory := s.roster.directory()
	pipe, lengths := s.link.Pipeline(), map[string]*goredis.IntCmd{}
	for name := range directory.byQueue {
		if s.queues[name] == nil && !idx.paused[name] && len(lengths) < maxQueues {
			lengths[name] = pipe.LLen(ctx, s.key("queue:"+name))
		}
	}
	if err := redis.Send(ctx, pipe); err != nil {
		return err
	}

	before, waiting := s.choice.waiting, map[string]bool{}
	for name, llen := range lengths {
		waiting[name] = llen.Val() > 0
	}
	for _, p := range directory.all {
		p.neglected = slices.DeleteFunc(slices.Clone(p.queues), func(name string) bool { return !waiting[name] || !before[name] })
	}
	s.choice.waiting = waiting
	return nil
}

// doubtChoice says what may be wrong with the query's choice of queues, or returns "".
func (s *source) doubtChoice(sel *selection, counts []scalers.Queue) string {
	switch {
	case sel.unlisted != nil:
		return "the queues cannot be listed, so only a job in default wakes the workload; name them in queues: " + sel.unlisted.Error()
	case sel.query.Inferred:
		return ""
	}
	return cmp.Or(s.neglectedQueue(sel), s.unusedQueue(sel, counts))
}

// neglectedQueue warns of a queue whose jobs the query's workers would take, and which would not wake them.
func (s *source) neglectedQueue(sel *selection) string {
	isForgotten := func(name string) bool { return sel.query.Exclude == nil || !sel.query.Exclude.MatchString(name) }
	p := s.findListener(sel, func(p *process) bool { return slices.ContainsFunc(p.neglected, isForgotten) })
	if p == nil {
		return ""
	}
	name := p.neglected[slices.IndexFunc(p.neglected, isForgotten)]
	return fmt.Sprintf("jobs wait in the queue %q, which the workers serve and this trigger does not select, so they neither wake nor add pods; add it to queues", name)
}

// unusedQueue warns of a named queue that has never been seen. That is no error, since it may only await its first job.
func (s *source) unusedQueue(sel *selection, counts []scalers.Queue) (warning string) {
	for i, q := range sel.queues {
		if hasJobs := counts[i].Waiting+counts[i].Due+counts[i].Running > 0; hasJobs || s.roster.directory().byQueue[q.name] != nil {
			q.use = used
		}
		if q.use == unused && warning == "" {
			warning = fmt.Sprintf("Sidekiq has never been seen to use the queue %q; check its spelling, with no weight, and keyPrefix and the database", q.name)
		}
	}
	return warning
}
