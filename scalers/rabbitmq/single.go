package rabbitmq

import (
	"context"
	"errors"
	"slices"

	"github.com/busyhold/busyhold/internal/transport/rabbit"
)

// spotRate is how many queues a second may be read ahead of their turn.
const spotRate = 10

type singleReply struct {
	row rabbit.Queue
	// live is set if the queue itself answered, and refused if the broker would not ask it.
	live, refused bool
}

// single reads one queue, live if that is asked for and possible. Only a
// classic queue's totals count: a node that does not lead a quorum queue answers zero for it.
func readSingle(ctx context.Context, api *rabbit.Client, name string, live bool) (reply singleReply, err error) {
	if live {
		row, err := api.QueueTotals(ctx, name)
		if err != nil || row.Type == rabbit.Classic && (row.Counted || rowFault(row) != nil) {
			return singleReply{row: row, live: true}, err
		}
		reply.refused = row.Type == rabbit.Classic
	}
	reply.row, err = api.QueueStats(ctx, name)
	return reply, err
}

// liveAlone reports whether asking for the queue by itself gives its counts of this moment.
func (p *poller) liveAlone(q *queue) bool {
	return !p.listOnly && q.kind == rabbit.Classic && rabbit.Addressable(q.name)
}

// spotCovers reports whether runSingles will read all of a fresh round's queues live.
func (p *poller) spotCovers(r round) bool {
	if !r.fresh {
		return false
	}
	wanted := r.wanted()
	return len(wanted) > 0 && float64(len(wanted)) <= p.spot.Tokens() &&
		!slices.ContainsFunc(wanted, func(q *queue) bool { return !p.liveAlone(q) })
}

// runSingles reads those of the wanted queues that the list has not just read, and that cannot wait for it.
func (p *poller) runSingles(ctx context.Context, r round, pace rabbit.Pace) {
	wanted, trouble := r.wanted(), p.listTrouble()
	decisive := r.fresh && len(wanted) <= spotRate
	var started []*queue
	for _, q := range wanted {
		live := p.liveAlone(q)
		switch {
		case !q.readAt.Before(r.start) || q.single.Running():
		case !rabbit.Addressable(q.name):
			if trouble != nil && q.exists() {
				q.fail(trouble, r.start)
			}
		case (live && pace.LiveSingles || pace.AllSingles || trouble != nil) && q.single.Due(pace.SingleInterval), decisive && live && p.spot.Allow():
			q.single.Start(p.bg, func(ctx context.Context) (singleReply, error) { return readSingle(ctx, p.api, q.name, live) })
			started = append(started, q)
		}
	}
	for _, q := range started {
		q.single.Await(ctx, r.byUnless(q.err, 90))
	}
	p.collect()
}

func (p *poller) takeSingle(q *queue, got rabbit.Result[singleReply]) {
	at, reply := q.single.Started(), got.Value
	counted := reply.row.Counted
	p.listOnly, q.served = p.listOnly || reply.refused, counted
	switch {
	case at.Before(q.readAt):
		// A list has overtaken it.
	case errors.Is(got.Err, rabbit.ErrNotFound):
		if q.exists() && !errors.Is(q.err, errVanished) {
			q.vanish(at)
			p.recount = true
		}
	case !p.answered(got.Err, at):
		q.fail(got.Err, at)
	case reply.live:
		q.takeTotals(reply.row, at)
	case !q.exists():
		p.recount = true
	case !counted && q.err == nil && p.listTrouble() != nil:
		// Without statistics only the list has counts, and they are growing old.
		q.fail(p.listTrouble(), at)
	default:
		q.takeStats(reply.row, at)
	}
}
