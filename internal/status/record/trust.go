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
	// ID changes whenever the trigger does. It is stored, so no credential may go into it.
	ID         string
	LongestJob time.Duration
	// Vouches means that the user lets any pod go.
	Vouches bool
}

// Lessons are what stopping pods have shown of their workers, oldest first. They are stored in the checkpoint.
type Lessons struct {
	// Finished go by the command line, so that what one deploy shows holds for the next image too.
	Finished    []finishing    `json:"finished,omitempty"`
	Interrupted []interruption `json:"interrupted,omitempty"`
}

// A finishing is a busy worker that was told to stop, and took so long to finish its jobs.
type finishing struct {
	Command uint32        `json:"command"`
	Took    time.Duration `json:"tookNanoseconds"`
}

// An interruption is a job cut short by a worker whose spec gave it the trigger's longestJob.
type interruption struct {
	Spec    uint32 `json:"spec"`
	Trigger string `json:"trigger"`
}

// Clone returns a copy that later lessons do not change.
func (l *Lessons) Clone() Lessons {
	return Lessons{slices.Clone(l.Finished), slices.Clone(l.Interrupted)}
}

// Restore takes stored lessons in place of these, except that it forgets no interruption.
func (l *Lessons) Restore(stored Lessons) {
	l.Finished = nil
	for _, f := range stored.Finished {
		if f.Took > 0 {
			l.Finished = appendLesson(l.Finished, f)
		}
	}
	for _, i := range stored.Interrupted {
		if !slices.Contains(l.Interrupted, i) {
			l.Interrupted = appendLesson(l.Interrupted, i)
		}
	}
}

// Trust says whether the worker finishes the trigger's jobs when it is told to stop, and how that is known.
func (l *Lessons) Trust(w podspec.Worker, t Trigger) status.Trust {
	verdict, fix := w.Judge(t.LongestJob)
	// One that took longer than any job can must have started more.
	isProof := func(f finishing) bool { return f.Command == w.CommandSum && f.Took <= t.LongestJob }
	switch {
	case verdict == podspec.CutsShort:
		return status.Trust{Basis: status.CutShortBySpec, Fix: fix}
	case t.Vouches:
		return status.Trust{Basis: status.Vouched}
	case slices.Contains(l.Interrupted, interruption{w.SpecSum, t.ID}):
		return status.Trust{Basis: status.SeenToInterrupt, Fix: fmt.Sprintf(
			"see in busyhold report why container %s interrupted a job, and then change its spec or the trigger", w.Name)}
	case verdict == podspec.Finishes:
		return status.Trust{Basis: status.ShownBySpec}
	case slices.ContainsFunc(l.Finished, isProof):
		return status.Trust{Basis: status.SeenToFinish}
	}
	return status.Trust{Basis: status.Unproven, Fix: fmt.Sprintf(
		"%s, or else let a deploy show it finishing a job that has over %s left to run", fix, prose.Span(TooSoon))}
}

func (l *Lessons) learnFinishing(workers []podspec.Worker, took time.Duration) {
	// Of several workers, the exit speaks only for the last.
	if len(workers) == 1 {
		l.Finished = appendLesson(l.Finished, finishing{workers[0].CommandSum, took})
	}
}

// learnInterruption reports whether that ends some trigger's trust.
func (l *Lessons) learnInterruption(workers []podspec.Worker, triggers []Trigger) (endsTrust bool) {
	for _, w := range workers {
		hadItsTime := false
		for _, t := range triggers {
			if trust := l.Trust(w, t); t.LongestJob > 0 && !t.Vouches && (trust.Finishes() || trust.Basis == status.Unproven) {
				l.Interrupted = appendLesson(l.Interrupted, interruption{w.SpecSum, t.ID})
				hadItsTime, endsTrust = true, endsTrust || trust.Finishes()
			}
		}
		if hadItsTime {
			l.Finished = slices.DeleteFunc(l.Finished, func(f finishing) bool { return f.Command == w.CommandSum })
		}
	}
	return endsTrust
}

func appendLesson[T any](all []T, lesson T) []T {
	return append(all[max(0, len(all)+1-maxLessons):], lesson)
}
