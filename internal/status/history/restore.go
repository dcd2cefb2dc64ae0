package history

import (
	"errors"
	"slices"
	"time"

	"github.com/busyhold/busyhold/internal/status"
)

const (
	// clockSkew is how far ahead another replica's clock may be. No time is covered until a stored period's end.
	clockSkew = time.Hour
	// maxFigure is small enough for sums not to overflow.
	maxFigure = 1 << 52
)

// Restore puts stored periods in place of all that began by the time of their end. The
// totals stay as they are, since they feed counters, which must not jump.
func (h *History) Restore(stored []status.Period) {
	end := Total(stored).To
	later := slices.DeleteFunc(append(h.closed, h.open), func(p status.Period) bool { return p.From <= end })
	h.closed, h.open = nil, status.Period{}
	for _, p := range slices.Concat(stored, later) {
		h.begin(p)
	}
}

// Check returns an error unless a [History] can have made the periods.
func Check(periods []status.Period, now time.Time) error {
	if len(periods) > maxPeriods+1 {
		return errors.New("it has too many periods")
	}
	end := int64(1)
	for _, p := range periods {
		if p.From < end || p.To < p.From || p.To > now.Add(clockSkew).Unix() {
			return errors.New("its periods are out of order, or in the future")
		}
		end = p.To
		sums, highs, counts := timeSums(&p.Figures), peaks(&p.Figures), outcomes(&p.Figures)
		isImpossible := func(n *int64) bool { return *n < 0 || *n > maxFigure }
		if slices.ContainsFunc(slices.Concat(sums[:], highs[:], counts[:]), isImpossible) || p.Covered > p.To-p.From || !p.LongestJob.IsPossible() {
			return errors.New("a figure of its history is out of range")
		}
	}
	return nil
}
