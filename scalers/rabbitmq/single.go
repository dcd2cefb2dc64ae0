package rabbitmq

import (
	"context"
	"errors"
	"slices"
)

// spotRate is how many queues a second may be read ahead of their turn.
const spotRate = 10

type singleReply struct {
	row queueRow
	// live is set if the queue itself answered, and refused if the broker would not ask it.
	live, refused bool
}

// single reads one queue, live if that is asked for and possible. Only a
// classic queue's totals count: a node that does not lead a quorum queue answers zero for it.
func (c *client) single(ctx context.Context, name string, live bool) (reply singleReply, err error) {
	if live {
		row, err := get[queueRow](ctx, c, totalsQuery, "queues", c.vhost, name)
		_, counted := row.counts()
		if err != nil || row.Type == classic && (counted || row.fault() != nil) {
			return singleReply{row: row, live: true}, err
		}
		reply.refused = row.Type == classic
	}
	reply.row, err = get[queueRow](ctx, c, statsQuery, "queues", c.vhost, name)
	return reply, err
}

// liveAlone reports whether asking for the queue by itself gives its counts of this moment.
func (p *poller) liveAlone(q *queue) bool {
	return !p.listOnly && q.kind == classic && addressable(q.name)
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
func (p *poller) runSingles(ctx context.Context, r round, pace plan) {
	wanted, trouble := r.wanted(), p.listTrouble()
	decisive := r.fresh && len(wanted) <= spotRate
	var started []*queue
	for _, q := range wanted {
		live := p.liveAlone(q)
		switch {
		case !q.readAt.Before(r.start) || q.single.running():
		case !addressable(q.name):
			if trouble != nil && q.exists() {
				q.fail(trouble, r.start)
			}
		case (live && pace.alone || pace.allAlone || trouble != nil) && q.single.due(pace.singles), decisive && live && p.spot.Allow():
			q.single.start(p.bg, func(ctx context.Context) (singleReply, error) { return p.api.single(ctx, q.name, live) })
			started = append(started, q)
		}
	}
	for _, q := range started {
		q.single.await(ctx, r.byUnless(q.err, 90))
	}
	p.collect()
}

func (p *poller) takeSingle(q *queue, got outcome[singleReply]) {
	at, reply := q.single.started, got.value
	_, counted := reply.row.counts()
	p.listOnly, q.served = p.listOnly || reply.refused, counted
	switch {
	case at.Before(q.readAt):
		// A list has overtaken it.
	case errors.Is(got.err, errNotFound):
		if q.exists() && !errors.Is(q.err, errVanished) {
			q.vanish(at)
			p.recount = true
		}
	case !p.answered(got.err, at):
		q.fail(got.err, at)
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
