package history

import (
	"cmp"
	"slices"

	"github.com/busyhold/busyhold/internal/status"
)

// Merge makes one history of several replicas', in the order of their starts.
//
// When KEDA moves to another replica, both watch for some minutes. A period does
// not say which of its seconds it covers, so whatever two may share counts once.
// That takes the load within a period to be even, so where periods are long the result is approximate.
func Merge(replicas [][]status.Period) []status.Period {
	replicas = slices.DeleteFunc(slices.Clone(replicas), func(periods []status.Period) bool { return len(periods) == 0 })
	slices.SortStableFunc(replicas, func(a, b []status.Period) int { return cmp.Compare(a[0].From, b[0].From) })

	var merged []status.Period
	for _, periods := range replicas {
		counted := merged
		for _, p := range periods {
			merged = append(merged, without(p, counted))
		}
	}
	slices.SortStableFunc(merged, func(a, b status.Period) int { return cmp.Compare(a.From, b.From) })
	return merged
}

// without takes from a period all that the others may have counted already.
func without(p status.Period, others []status.Period) status.Period {
	var shared int64
	for _, other := range others {
		overlap := min(p.To, other.To) - max(p.From, other.From)
		if overlap < 0 {
			continue
		}
		shared += min(overlap, other.Covered)
		// Two replicas may learn of one job on either side of a boundary, so periods that only touch count too.
		theirs := outcomes(&other.Figures)
		for i, count := range outcomes(&p.Figures) {
			*count = max(0, *count-*theirs[i])
		}
	}
	if shared == 0 || p.Covered == 0 {
		return p
	}
	own, covered := max(0, p.Covered-shared), p.Covered
	for _, sum := range timeSums(&p.Figures) {
		*sum = int64(float64(*sum) * float64(own) / float64(covered))
	}
	return p
}
