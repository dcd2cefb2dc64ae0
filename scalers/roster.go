package scalers

import (
	"slices"
	"strings"
	"sync"
	"unicode"
)

// A Roster is a list of workers that is never changed. It has an index, so that
// a workload finds its few among thousands. A nil roster is empty.
type Roster struct {
	workers []*Worker
	index   func() rosterIndex
}

// A rosterIndex lists the workers' positions by each word of their names, and by each of their queues.
type rosterIndex struct {
	byWord, byQueue map[string][]int
	// holdingAny hold a job of an unknown queue, and servingAny do not say which queues they serve.
	holdingAny, servingAny []int
}

// NewRoster returns the roster of the given workers, which must not be changed afterwards.
func NewRoster(workers []*Worker) *Roster {
	return &Roster{workers, sync.OnceValue(func() rosterIndex { return newRosterIndex(workers) })}
}

func newRosterIndex(workers []*Worker) rosterIndex {
	x := rosterIndex{byWord: map[string][]int{}, byQueue: map[string][]int{}}
	for i, w := range workers {
		for word := range strings.FieldsFuncSeq(w.Host+" "+w.Address+" "+w.Label, endsWord) {
			x.byWord[word] = append(x.byWord[word], i)
		}
		for _, pool := range w.Pools {
			for _, queue := range pool.Queues {
				x.byQueue[queue] = append(x.byQueue[queue], i)
			}
		}
		for _, job := range w.Jobs {
			if job.Queue != "" {
				x.byQueue[job.Queue] = append(x.byQueue[job.Queue], i)
			} else if len(w.Pools) == 0 {
				x.holdingAny = append(x.holdingAny, i)
			}
		}
		if w.ServesAnyQueue() {
			x.servingAny = append(x.servingAny, i)
		}
	}
	return x
}

// All returns the workers.
func (r *Roster) All() []*Worker {
	if r == nil {
		return nil
	}
	return r.workers
}

// Find returns, in order, the workers that name one of the queues or may hold a job of one,
// and those that have one of the names as whole words in their Host, Address or Label.
// It may return others too.
func (r *Roster) Find(queues []Queue, names []string) []*Worker {
	return r.find(queues, names, false)
}

// FindWithAnyQueue is like [Roster.Find], and adds all the workers that do not say which queues they serve.
func (r *Roster) FindWithAnyQueue(queues []Queue, names []string) []*Worker {
	return r.find(queues, names, true)
}

func (r *Roster) find(queues []Queue, names []string, withAnyQueue bool) []*Worker {
	if len(r.All()) == 0 {
		return nil
	}
	x := r.index()
	positions := slices.Clone(x.holdingAny)
	if withAnyQueue {
		positions = append(positions, x.servingAny...)
	}
	for _, q := range queues {
		positions = append(positions, x.byQueue[q.Name]...)
	}
	for _, name := range names {
		positions = append(positions, x.withRarestWord(name)...)
	}
	slices.Sort(positions)

	var found []*Worker
	for _, position := range slices.Compact(positions) {
		found = append(found, r.workers[position])
	}
	return found
}

func (x rosterIndex) withRarestWord(name string) (positions []int) {
	for word := range strings.FieldsFuncSeq(name, endsWord) {
		found := x.byWord[word]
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
