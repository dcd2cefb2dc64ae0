package history

import (
	"iter"
	"math"
	"slices"

	"github.com/busyhold/busyhold/internal/status"
)

// gapWeight makes a join across a gap a last resort, since it forgets where the gap was.
const gapWeight = 8

// An archive holds closed periods, oldest first. Each is stored as a row, in a
// fifth of the size of the struct. It never grows beyond its capacity.
type archive []byte

// A place is where a period is in an archive.
type place struct{ start, end int }

// append adds the newest period, and joins older ones to make room for it.
func (a *archive) append(p status.Period) {
	a.dropUntil(p.To - int64(Retention.Seconds()))
	var room [maxRowBytes]byte
	row := encode(room[:0], p)
	for len(*a)+len(row) > cap(*a) {
		a.coarsen(p.To)
	}
	*a = append(*a, row...)
}

func (a *archive) dropUntil(second int64) {
	expired := 0
	for at, p := range a.all() {
		if p.To > second {
			break
		}
		expired = at.end
	}
	*a = slices.Delete(*a, 0, expired)
}

// coarsen joins the two neighbours that lose the least by it.
func (a *archive) coarsen(now int64) {
	var (
		last          status.Period
		lastAt, where place
		pair          [2]status.Period
		least         = math.Inf(1)
	)
	for at, p := range a.all() {
		if loss := lossOfJoining(&last, &p, now); at.start > 0 && loss < least {
			least, where, pair = loss, place{lastAt.start, at.end}, [2]status.Period{last, p}
		}
		last, lastAt = p, at
	}
	var room [maxRowBytes]byte
	*a = slices.Replace(*a, where.start, where.end, encode(room[:0], Total(pair[:]))...)
}

// lossOfJoining lets a period's length grow with its age to the power of 2/3.
// In plain proportion, the first days of a week would be a single period.
func lossOfJoining(older, newer *status.Period, now int64) float64 {
	length, gap := newer.To-older.From, newer.From-older.To
	root := math.Cbrt(float64(now - older.From - length/2 + 1))
	return float64(length+gapWeight*gap) / (root * root)
}

func (a *archive) all() iter.Seq2[place, status.Period] {
	return func(yield func(place, status.Period) bool) {
		for start := 0; start < len(*a); {
			p, size := decode((*a)[start:])
			if !yield(place{start, start + size}, p) {
				return
			}
			start += size
		}
	}
}
