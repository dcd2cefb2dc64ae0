package rabbitmq

import (
	"math"
	"slices"
	"time"
)

// Polling is paced so that it takes a bounded share of one of the broker's cores.
const (
	// sharePerQuery, up to fullShare, goes to the counts.
	sharePerQuery = 0.01
	fullShare     = 0.05
	// Past manyQueries the share grows again, so that the broker and the
	// counts' freshness bear a larger vhost in equal parts.
	manyQueries = 1000
	// spareShare goes to a list that only confirms what the queues say one by one.
	spareShare = 0.001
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
	// served means that each gives counts, live or late, that can do without the list.
	served bool
	// patterns means that a new queue may be wanted.
	patterns bool
}

// A plan says how often to read the list, the names, and the wanted queues one by one.
type plan struct {
	list, census, singles time.Duration
	// calmList takes the place of list while no pods are about to go.
	calmList time.Duration
	// alone is set when queues that give live counts alone are better read that
	// way, and allAlone when the others are too.
	alone, allAlone bool
}

func makePlan(d demand, listCost time.Duration) plan {
	queries := float64(max(d.queries, 1))
	share := min(sharePerQuery*queries, fullShare) * math.Sqrt(max(1, queries/manyQueries))
	singlesCost := time.Duration(d.queues) * singleCost
	p := plan{list: period(listCost, share), singles: period(singlesCost, share*0.6)}
	p.alone = p.list > max(p.singles, everyPoll)
	p.allAlone = p.alone && (d.live || p.list > lateList)
	if p.allAlone {
		p.list = period(listCost, sharePerQuery)
	}

	// A rare list wakes every hibernating queue, which costs the broker over twice the time that it takes.
	spare := p.allAlone && d.served
	switch {
	case spare:
		p.calmList = period(listCost, spareShare)
	case !p.allAlone && p.list > lateList && share < fullShare:
		p.calmList = 2 * p.list
	default:
		p.calmList = p.list
	}

	// The list shows all names but those of the queues that are down.
	p.census = max(10*p.list, 30*time.Second)
	if spare && d.patterns {
		p.census = p.list
	}
	return p
}
