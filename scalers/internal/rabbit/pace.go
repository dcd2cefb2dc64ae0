package rabbit

import (
	"math"
	"slices"
	"time"
)

// Polling is paced so that it takes a bounded share of one of the broker's cores.
const (
	// Each query adds sharePerQuery to the share for counts, up to fullShare.
	sharePerQuery = 0.01
	fullShare     = 0.05
	// Past manyQueries the share grows with their square root, so that a huge vhost
	// pays partly with the broker's time and partly with older counts.
	manyQueries = 1000
	// confirmShare is for totals that only confirm what the queues say one by one.
	confirmShare = 0.001
	// singlesPart is how much of the share may go to reading queues one by one.
	singlesPart = 0.6

	// singleCost is what the broker spends on a request for one queue.
	singleCost = time.Millisecond
	// maxRowCost bounds what a row of a list is taken to cost, so that a slow
	// network or one slow reply does not make a short list look expensive.
	maxRowCost = 250 * time.Microsecond

	// EveryPoll is the interval at or below which each poll gets new counts.
	EveryPoll = 500 * time.Millisecond
	// rareList is the interval beyond which queues hibernate between lists.
	rareList = 3 * time.Second
	// InUse is how long after it was last polled a query or a queue still counts as wanted.
	InUse = 10 * time.Second
)

// A CostMeter estimates the time that the broker spends on a list. Delays only
// add to what is measured, so the least of the last few measurements is the best.
type CostMeter struct{ recent []time.Duration }

// Record adds a request that returned so many rows.
func (m *CostMeter) Record(took time.Duration, rows int) {
	const keep = 5
	m.recent = append(m.recent, min(took, time.Duration(rows)*maxRowCost))
	m.recent = m.recent[max(0, len(m.recent)-keep):]
}

// Cost is zero until something has been recorded.
func (m *CostMeter) Cost() time.Duration {
	if len(m.recent) == 0 {
		return 0
	}
	return slices.Min(m.recent)
}

// Interval is how far apart requests of that cost must be, to take that share
// of a core. It is zero for the cheapest, which can go with every poll.
func Interval(cost time.Duration, share float64) time.Duration {
	if cost <= 2*singleCost {
		return 0
	}
	return time.Duration(float64(cost) / share)
}

// Demand is what the queries in use ask for.
type Demand struct {
	Queries, Queues int
	// SinglesLive means that each of the queues gives live counts when it is read by itself.
	SinglesLive bool
	// SinglesSuffice means that each gives counts, live or late, that need no list to confirm them.
	SinglesSuffice bool
	// Patterns means that a queue which does not exist yet may be wanted.
	Patterns bool
	// StatsInterval is how often the queues' statistics are renewed.
	StatsInterval time.Duration
}

// A Pace says how often to make each kind of request.
type Pace struct {
	// ListInterval is the time between lists of totals while pods are about
	// to be removed, and SlowListInterval at other times.
	ListInterval, SlowListInterval time.Duration
	// NamesInterval is the time between lists of names.
	NamesInterval time.Duration
	// SingleInterval is the time between requests for a queue that is read by itself.
	SingleInterval time.Duration
	// LiveSingles is set when the queues that give live counts are better read
	// one by one than from the list, and AllSingles when the others are too.
	LiveSingles, AllSingles bool
}

// NewPace spreads the demand over the broker's time, given what one list of totals costs.
func NewPace(d Demand, listCost time.Duration) Pace {
	queries := float64(max(d.Queries, 1))
	share := min(sharePerQuery*queries, fullShare) * math.Sqrt(max(1, queries/manyQueries))
	p := Pace{
		ListInterval:   Interval(listCost, share),
		SingleInterval: Interval(time.Duration(d.Queues)*singleCost, share*singlesPart),
	}
	statsAreFresher := p.ListInterval > d.StatsInterval*3/5
	p.LiveSingles = p.ListInterval > max(p.SingleInterval, EveryPoll)
	p.AllSingles = p.LiveSingles && (d.SinglesLive || statsAreFresher)
	if p.AllSingles {
		p.ListInterval = Interval(listCost, sharePerQuery)
	}

	// Queues hibernate between rare lists, and waking them costs the broker over
	// twice the time that is measured. So a list that is rare is made rarer still.
	listOnlyConfirms := p.AllSingles && d.SinglesSuffice
	switch {
	case listOnlyConfirms:
		p.SlowListInterval = Interval(listCost, confirmShare)
	case !p.LiveSingles && p.ListInterval > rareList && share < fullShare:
		p.SlowListInterval = 2 * p.ListInterval
	default:
		p.SlowListInterval = p.ListInterval
	}

	// The totals have every name but those of the queues that are down, so names
	// are seldom listed, unless a pattern needs them while the totals are rare.
	p.NamesInterval = max(10*p.ListInterval, 30*time.Second)
	if listOnlyConfirms && d.Patterns {
		p.NamesInterval = p.ListInterval
	}
	return p
}
