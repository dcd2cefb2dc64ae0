package rabbitmq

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

	// singleCost is what the broker spends on a request for one queue.
	singleCost = time.Millisecond
	// maxRowCost bounds what a row of a list is taken to cost, so that a slow
	// network or one slow reply does not make a short list look expensive.
	maxRowCost = 250 * time.Microsecond

	// everyPoll is the interval at or below which each poll gets new counts.
	everyPoll = 500 * time.Millisecond
	// inUseFor is how long after it was last polled a query or a queue still counts as wanted.
	inUseFor = 10 * time.Second
)

// A costMeter estimates the time that the broker spends on a list. Delays only
// add to what is measured, so the least of the last few measurements is the best.
type costMeter struct{ recent []time.Duration }

// Record adds a request that returned so many rows.
func (m *costMeter) Record(took time.Duration, rows int) {
	const keep = 5
	m.recent = append(m.recent, min(took, time.Duration(rows)*maxRowCost))
	m.recent = m.recent[max(0, len(m.recent)-keep):]
}

// Cost is zero until something has been recorded.
func (m *costMeter) Cost() time.Duration {
	if len(m.recent) == 0 {
		return 0
	}
	return slices.Min(m.recent)
}

// intervalFor is how far apart requests of that cost must be, to take that share
// of a core. It is zero for the cheapest, which can go with every poll.
func intervalFor(cost time.Duration, share float64) time.Duration {
	if cost <= 2*singleCost {
		return 0
	}
	return time.Duration(float64(cost) / share)
}

// A pace says how far apart the two kinds of request for counts are. Each takes the same share of the broker's time.
type pace struct {
	// List is the time between lists of totals, and Single that between requests for a queue by itself.
	List, Single time.Duration
}

// newPace returns the pace for so many queries, which select so many queues.
func newPace(queries, queues int, listCost time.Duration) pace {
	n := float64(max(queries, 1))
	share := min(sharePerQuery*n, fullShare) * math.Sqrt(max(1, n/manyQueries))
	return pace{List: intervalFor(listCost, share), Single: intervalFor(time.Duration(queues)*singleCost, share)}
}
