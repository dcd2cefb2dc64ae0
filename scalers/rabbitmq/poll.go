package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"
)

// inUse is how long after its last Read a query still counts towards the pace.
const inUse = 10 * time.Second

var errOverdue = fmt.Errorf("%w in time", errNoAnswer)

// A poller keeps the catalog's counts fresh with three kinds of request: the
// census of names, the list of totals, and single queues where the list is too
// dear or is held up by one of them.
type poller struct {
	api *client
	bg  *background
	*catalog

	census, list call[[]queueRow]
	listCost     meter
	spot         *rate.Limiter
	// listOnly is set when the broker gives totals only in lists, as 3.10 does.
	listOnly bool

	// recount and relist bring the next census or list forward.
	recount, relist bool
	// named is set once the vhost's names are known.
	named bool
	// listErr is why the last list gave no answer, and answeredAt when anything last did.
	listErr    error
	answeredAt time.Time
	// failure is an error, met during this Read, that concerns the whole broker.
	failure error
}

// A round is the polling of one Read.
type round struct {
	start time.Time
	// patience is the time until the Read's deadline.
	patience time.Duration
	// fresh is set if pods are about to be removed on some query's answer.
	fresh bool
	// traced is set if the vhost's consumers can be seen.
	traced bool
	// wanted returns the queues of the Read's queries, as far as they are known
	// by now. Its next call reuses the slice.
	wanted func() []*queue
}

// has reports whether a wanted queue lacks its counts for that reason.
func (r round) has(reason error) bool {
	return slices.ContainsFunc(r.wanted(), func(q *queue) bool { return errors.Is(q.err, reason) })
}

// by returns the time by which a step gives way to the next.
func (r round) by(percent int) time.Time {
	return r.start.Add(r.patience * time.Duration(percent) / 100)
}

// byUnless is by, but hardly waits for a request that got no answer last time.
func (r round) byUnless(last error, percent int) time.Time {
	if errors.Is(last, errNoAnswer) {
		return r.by(percent / 10)
	}
	return r.by(percent)
}

// poll refreshes the wanted queues, and fails if the broker cannot be read at all.
func (p *poller) poll(ctx context.Context, r round) (plan, error) {
	// What failed since the last Read is tried again, and may work by now.
	p.collect()
	p.failure = nil

	wanted := r.wanted()
	pace := makePlan(p.demand(r), p.listCost.cost())

	unknown := slices.ContainsFunc(wanted, func(q *queue) bool { return q.exists() && q.seenAt.IsZero() })
	// A caller who waits for a few queues does not wait for the whole vhost's turn as well.
	hurry := pace.list > everyPoll && p.spotCovers(r)
	if unknown || p.recount || !hurry && p.census.due(p.censusPeriod(pace)) {
		p.runCensus(ctx, r.by(25))
	}
	listDue := p.list.due(pace.calmList) || r.fresh && p.list.due(pace.list)
	if r.has(errUnread) || p.relist || !hurry && listDue {
		p.runList(ctx, r)
	}
	if p.failure == nil {
		p.runSingles(ctx, r, pace)
	}

	if p.failure == nil && p.answeredAt.Before(p.list.started) {
		p.failure = p.listTrouble()
	}
	if p.failure != nil {
		// The broker may come back with other queues, or as another version.
		p.recount, p.relist, p.listOnly = true, true, false
	}
	return pace, p.failure
}

func (p *poller) demand(r round) demand {
	d := demand{live: !p.listOnly, served: true}
	for key, s := range p.selections {
		if r.start.Sub(s.usedAt) < inUse {
			d.queries++
			d.patterns = d.patterns || key.pattern != ""
		}
	}
	for _, q := range p.queues {
		if r.start.Sub(q.wantedAt) < inUse {
			d.queues++
			d.live = d.live && q.kind != quorum
			// Only the list shows that late counts are of a queue that is down. Its consumers' leaving is the hint.
			trusted := p.liveAlone(q) || r.traced && q.leftAt.Before(p.list.started)
			d.served = d.served && q.served && q.err == nil && trusted
		}
	}
	return d
}

func (p *poller) censusPeriod(pace plan) time.Duration {
	if p.listTrouble() != nil {
		return max(pace.list, 2*time.Second)
	}
	return pace.census
}

func (p *poller) listTrouble() error {
	if p.list.running() {
		return errOverdue
	}
	return p.listErr
}

func (p *poller) runCensus(ctx context.Context, until time.Time) {
	if p.census.running() || p.failure != nil {
		return
	}
	p.recount = false
	p.census.start(p.bg, func(ctx context.Context) ([]queueRow, error) { return p.api.queues(ctx, censusQuery) })
	p.census.await(ctx, until)
	p.collect()
}

func (p *poller) runList(ctx context.Context, r round) {
	if p.list.running() || p.failure != nil {
		return
	}
	p.relist = false
	p.list.start(p.bg, func(ctx context.Context) ([]queueRow, error) { return p.api.queues(ctx, totalsQuery) })
	p.list.await(ctx, r.byUnless(p.listErr, 50))
	p.collect()
	// The census tells a stalled queue from a stalled broker, and a deleted queue from a lost one.
	if p.listTrouble() != nil || r.has(errVanished) {
		p.runCensus(ctx, r.by(65))
	}
	// Only the census can answer for a new queue that the list lacks.
	if p.census.running() && r.has(errUnread) {
		p.census.await(ctx, r.by(65))
		p.collect()
	}
}

// collect applies every call that has ended.
func (p *poller) collect() {
	if got, ok := p.census.collect(); ok {
		if p.answered(got.err, p.census.started) {
			p.takeCensus(got.value, p.census.started)
			p.named = true
		}
	}
	if got, ok := p.list.collect(); ok {
		p.listErr = got.err
		if p.answered(got.err, p.list.started) {
			p.takeList(got.value, p.list.started)
			p.listCost.record(got.took, len(got.value))
		}
	}
	for _, q := range p.queues {
		if got, ok := q.single.collect(); ok {
			p.takeSingle(q, got)
		}
	}
}

// answered notes how a request that began at the given time ended, and reports whether it succeeded.
func (p *poller) answered(err error, began time.Time) bool {
	switch {
	case err == nil:
		p.answeredAt = later(p.answeredAt, began)
	case !errors.Is(err, errNoAnswer):
		p.failure = err
	}
	return err == nil
}
