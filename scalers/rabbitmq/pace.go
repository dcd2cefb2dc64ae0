package rabbitmq

import (
	"slices"
	"time"
)

// Polling is paced so that it takes a bounded share of one of the broker's cores.
const (
	// sharePerQuery, up to maxShare, goes to the counts.
	sharePerQuery = 0.01
	maxShare      = 0.07
	// singleCost is what the broker spends on a request for one queue.
	singleCost = time.Millisecond
	// maxRowCost bounds what a row of a list is taken to cost, so that a slow
	// network or one slow reply does not make a short list look dear.
	maxRowCost = 250 * time.Microsecond

	// everyPoll is the period at or below which each poll gets new counts.
	everyPoll = 500 * time.Millisecond
	// lateList is the period beyond which the list is no fresher than the statistics.
	lateList = 3 * time.Second
)

// A meter estimates what a list costs the broker. Everything else that takes
// time only adds to it, so the least of the last few measurements is the best.
type meter struct{ recent []time.Duration }

func (m *meter) record(took time.Duration, rows int) {
	const keep = 5
	m.recent = append(m.recent, min(took, time.Duration(rows)*maxRowCost))
	m.recent = m.recent[max(0, len(m.recent)-keep):]
}

func (m *meter) cost() time.Duration {
	if len(m.recent) == 0 {
		return 0
	}
	return slices.Min(m.recent)
}

// period is how often a request of that cost fits into the share. The cheapest go with every Read.
func period(cost time.Duration, share float64) time.Duration {
	if cost <= 2*singleCost {
		return 0
	}
	return time.Duration(float64(cost) / share)
}

// demand is what the queries in use ask for.
type demand struct {
	queries, queues int
	// live means that each of the queues gives live counts when asked alone.
	live bool
}

// A plan says how often to read the list, and the wanted queues one by one.
type plan struct {
	list, singles time.Duration
	// live is set when queues that give live counts alone are better read that
	// way, and late when the others are too.
	live, late bool
}

func makePlan(d demand, listCost time.Duration) plan {
	share := min(sharePerQuery*float64(max(d.queries, 1)), maxShare)
	singlesCost := time.Duration(d.queues) * singleCost
	p := plan{list: period(listCost, share), singles: period(singlesCost, share*0.6)}
	p.live = p.list > max(p.singles, everyPoll)
	p.late = p.live && (d.live || p.list > lateList)
	if p.late {
		// The list is left to find new queues, and those whose node is down.
		p.list = period(listCost, sharePerQuery)
	}
	return p
}
