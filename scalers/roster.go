package scalers

import (
	"slices"
	"strings"
	"unicode"
)

// A Roster is every worker that reports on a broker. It is never changed, and the
// broker's snapshots share it. It has an index, so that a workload finds its few
// workers among thousands. The zero value is empty.
type Roster struct {
	workers []*Worker
	// byWord lists the workers' positions by each word of their Host, Address and Label.
	byWord map[string][]int
}

// Rebuilt returns the roster of the given workers, which must not be changed afterwards.
// It is cheap if they have the names and the order that they have in r.
func (r Roster) Rebuilt(workers []*Worker) Roster {
	hasSameNames := func(a, b *Worker) bool {
		return a == b || (a.Host == b.Host && a.Address == b.Address && a.Label == b.Label)
	}
	if slices.EqualFunc(workers, r.workers, hasSameNames) {
		return Roster{workers, r.byWord}
	}
	byWord := map[string][]int{}
	for i, w := range workers {
		for word := range strings.FieldsFuncSeq(w.Host+" "+w.Address+" "+w.Label, endsWord) {
			byWord[word] = append(byWord[word], i)
		}
	}
	return Roster{workers, byWord}
}

// All returns the workers, which the caller must not change.
func (r Roster) All() []*Worker { return r.workers }

// Mentioning returns, in order, the workers that have one of the names in their Host,
// Address or Label, between characters that are not letters or digits. It may return others too.
func (r Roster) Mentioning(names []string) []*Worker {
	positions := make([]int, 0, 32)
	for _, name := range names {
		positions = append(positions, r.withRarestWord(name)...)
	}
	slices.Sort(positions)
	positions = slices.Compact(positions)
	found := make([]*Worker, len(positions))
	for i, position := range positions {
		found[i] = r.workers[position]
	}
	return found
}

func (r Roster) withRarestWord(name string) (positions []int) {
	for word := range strings.FieldsFuncSeq(name, endsWord) {
		found := r.byWord[word]
		if len(found) == 0 {
			return nil
		}
		if positions == nil || len(found) < len(positions) {
			positions = found
		}
	}
	return positions
}

func endsWord(r rune) bool {
	return r > unicode.MaxASCII || (!unicode.IsLetter(r) && !unicode.IsDigit(r))
}
