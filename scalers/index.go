package scalers

import (
	"iter"
	"strings"
	"unicode"
)

// A WorkerIndex spares each of a broker's workloads a search through all of its
// workers. It lists their positions by each word of their Host, Address and Label.
type WorkerIndex map[string][]int

// IndexWorkers returns an index that holds for as long as the workers keep their names and order.
func IndexWorkers(workers []Worker) WorkerIndex {
	index := WorkerIndex{}
	for i := range workers {
		w := &workers[i]
		for word := range words(w.Host + " " + w.Address + " " + w.Label) {
			index[word] = append(index[word], i)
		}
	}
	return index
}

// Candidates returns the positions of the workers that have the name's rarest
// word, which include all that have the whole name. Some may be repeated.
func (index WorkerIndex) Candidates(name string) (positions []int) {
	for word := range words(name) {
		found := index[word]
		if len(found) == 0 {
			return nil
		}
		if positions == nil || len(found) < len(positions) {
			positions = found
		}
	}
	return positions
}

func words(text string) iter.Seq[string] {
	return strings.FieldsFuncSeq(text, func(r rune) bool {
		return r > unicode.MaxASCII || !(unicode.IsLetter(r) || unicode.IsDigit(r))
	})
}
