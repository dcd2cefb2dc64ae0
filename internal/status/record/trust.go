package record

import (
	"fmt"
	"slices"
	"time"

	"github.com/busyhold/busyhold/internal/podspec"
	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/internal/status/prose"
)

// maxLessons of each kind is more than the specs that a workload has in a rollout and its rollback.
const maxLessons = 16

// A Trigger is what the record needs of one of the workload's triggers.
type Trigger struct {
	// ID changes whenever the trigger does.
	ID         string
	LongestJob time.Duration
	// Vouches means that the user lets any pod go.
	Vouches bool
}

// lessons are what stopping pods have shown of their workers, oldest first.
type lessons struct {
	// finished go by the command line, so that what one deploy shows holds for the next image too.
	finished    []finishing
	interrupted []interruption
}

// A finishing is a busy worker that was told to stop, and took so long to finish its jobs.
type finishing struct {
	command uint32
	took    time.Duration
}

// An interruption is a job cut short by a worker whose spec gave it the trigger's longestJob.
type interruption struct {
	spec    uint32
	trigger string
}

// Trust says whether the worker finishes the trigger's jobs when it is told to stop, and how that is known.
func (l *lessons) Trust(w podspec.Worker, t Trigger) status.Trust {
	verdict, fix := w.Judge(t.LongestJob)
	// One that took longer than any job can must have started more.
	isProof := func(f finishing) bool { return f.command == w.CommandSum && f.took <= t.LongestJob }
	switch {
	case verdict == podspec.CutsShort:
		return status.Trust{Basis: status.CutShortBySpec, Fix: fix}
	case t.Vouches:
		return status.Trust{Basis: status.Vouched}
	case slices.Contains(l.interrupted, interruption{w.SpecSum, t.ID}):
		return status.Trust{Basis: status.SeenToInterrupt, Fix: fmt.Sprintf(
			"see in busyhold report why container %s interrupted a job, and then change its spec or the trigger", w.Name)}
	case verdict == podspec.Finishes:
		return status.Trust{Basis: status.ShownBySpec}
	case slices.ContainsFunc(l.finished, isProof):
		return status.Trust{Basis: status.SeenToFinish}
	}
	return status.Trust{Basis: status.Unproven, Fix: fmt.Sprintf(
		"%s, or else let a deploy show it finishing a job that has over %s left to run", fix, prose.Span(TooSoon))}
}

func (l *lessons) learnFinishing(workers []podspec.Worker, took time.Duration) {
	// Of several workers, the exit speaks only for the last.
	if len(workers) == 1 {
		l.finished = appendLesson(l.finished, finishing{workers[0].CommandSum, took})
	}
}

// learnInterruption reports whether that ends some trigger's trust.
func (l *lessons) learnInterruption(workers []podspec.Worker, triggers []Trigger) (endsTrust bool) {
	for _, w := range workers {
		hadItsTime := false
		for _, t := range triggers {
			if trust := l.Trust(w, t); t.LongestJob > 0 && !t.Vouches && (trust.Finishes() || trust.Basis == status.Unproven) {
				l.interrupted = appendLesson(l.interrupted, interruption{w.SpecSum, t.ID})
				hadItsTime, endsTrust = true, endsTrust || trust.Finishes()
			}
		}
		if hadItsTime {
			l.finished = slices.DeleteFunc(l.finished, func(f finishing) bool { return f.command == w.CommandSum })
		}
	}
	return endsTrust
}

func appendLesson[T any](all []T, lesson T) []T {
	return append(all[max(0, len(all)+1-maxLessons):], lesson)
}
