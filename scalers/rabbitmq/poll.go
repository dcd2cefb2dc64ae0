package rabbitmq

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/busyhold/busyhold/internal/transport/rabbit"
)

// A poller keeps the catalog's counts fresh with three kinds of request: the
// census of names, the list of totals, and single queues where the list is too
// dear or is held up by one of them.
type poller struct {
	api *rabbit.Client
	bg  *rabbit.Background
	*catalog

	census, list rabbit.Call[[]rabbit.Queue]
	listCost     rabbit.CostMeter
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
	if errors.Is(last, rabbit.ErrNoAnswer) {
		return r.by(percent / 10)
	}
	return r.by(percent)
}

// poll refreshes the wanted queues, and fails if the broker cannot be read at all.
func (p *poller) poll(ctx context.Context, r round) (rabbit.Pace, error) {
	// What failed since the last Read is tried again, and may work by now.
	p.collect()
	p.failure = nil

	wanted := r.wanted()
	pace := rabbit.NewPace(p.demand(r), p.listCost.Cost())

	unknown := slices.ContainsFunc(wanted, func(q *queue) bool { return q.exists() && q.seenAt.IsZero() })
	// A caller who waits for a few queues does not wait for the whole vhost's turn as well.
	hurry := pace.ListInterval > rabbit.EveryPoll && p.spotCovers(r)
	if unknown || p.recount || !hurry && p.census.Due(p.censusPeriod(pace)) {
		p.runCensus(ctx, r.by(25))
	}
	listDue := p.list.Due(pace.SlowListInterval) || r.fresh && p.list.Due(pace.ListInterval)
	if r.has(errUnread) || p.relist || !hurry && listDue {
		p.runList(ctx, r)
	}
	if p.failure == nil {
		p.runSingles(ctx, r, pace)
	}

	if p.failure == nil && p.answeredAt.Before(p.list.Started()) {
		p.failure = p.listTrouble()
	}
	if p.failure != nil {
		// The broker may come back with other queues, or as another version.
		p.recount, p.relist, p.listOnly = true, true, false
	}
	return pace, p.failure
}

func (p *poller) demand(r round) rabbit.Demand {
	d := rabbit.Demand{SinglesLive: !p.listOnly, SinglesSuffice: true}
	for key, s := range p.selections {
		if r.start.Sub(s.usedAt) < rabbit.InUse {
			d.Queries++
			d.Patterns = d.Patterns || key.pattern != ""
		}
	}
	for _, q := range p.queues {
		if r.start.Sub(q.wantedAt) < rabbit.InUse {
			d.Queues++
			d.SinglesLive = d.SinglesLive && q.kind != rabbit.Quorum
			// Only the list shows that late counts are of a queue that is down. Its consumers' leaving is the hint.
			trusted := p.liveAlone(q) || r.traced && q.leftAt.Before(p.list.Started())
			d.SinglesSuffice = d.SinglesSuffice && q.served && q.err == nil && trusted
		}
	}
	return d
}

func (p *poller) censusPeriod(pace rabbit.Pace) time.Duration {
	if p.listTrouble() != nil {
		return max(pace.ListInterval, 2*time.Second)
	}
	return pace.NamesInterval
}

func (p *poller) listTrouble() error {
	if p.list.Running() {
		return rabbit.ErrOverdue
	}
	return p.listErr
}

func (p *poller) runCensus(ctx context.Context, until time.Time) {
	if p.census.Running() || p.failure != nil {
		return
	}
	p.recount = false
	p.census.Start(p.bg, p.api.QueueNames)
	p.census.Await(ctx, until)
	p.collect()
}

func (p *poller) runList(ctx context.Context, r round) {
	if p.list.Running() || p.failure != nil {
		return
	}
	p.relist = false
	p.list.Start(p.bg, p.api.Totals)
	p.list.Await(ctx, r.byUnless(p.listErr, 50))
	p.collect()
	// The census tells a stalled queue from a stalled broker, and a deleted queue from a lost one.
	if p.listTrouble() != nil || r.has(errVanished) {
		p.runCensus(ctx, r.by(65))
	}
	// Only the census can answer for a new queue that the list lacks.
	if p.census.Running() && r.has(errUnread) {
		p.census.Await(ctx, r.by(65))
		p.collect()
	}
}

// collect applies every call that has ended.
func (p *poller) collect() {
	if got, ok := p.census.Collect(); ok {
		if p.answered(got.Err, p.census.Started()) {
			p.takeCensus(got.Value, p.census.Started())
			p.named = true
		}
	}
	if got, ok := p.list.Collect(); ok {
		p.listErr = got.Err
		if p.answered(got.Err, p.list.Started()) {
			p.takeList(got.Value, p.list.Started())
			p.listCost.Record(got.Took, len(got.Value))
		}
	}
	for _, q := range p.queues {
		if got, ok := q.single.Collect(); ok {
			p.takeSingle(q, got)
		}
	}
}

// answered notes how a request that began at the given time ended, and reports whether it succeeded.
func (p *poller) answered(err error, began time.Time) bool {
	switch {
	case err == nil:
		p.answeredAt = later(p.answeredAt, began)
	case !errors.Is(err, rabbit.ErrNoAnswer):
		p.failure = err
	}
	return err == nil
}
