// Package scalers defines what busyhold needs from a broker: a [Source] that
// answers each [Query] with a [Reading].
package scalers

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"time"
)

// A Source reads one broker, and never writes to it. Its methods are not
// called concurrently, and its errors hold no credential and no job's arguments.
type Source interface {
	// Read returns one reading for each query, in order, or an error if the
	// broker could not be read at all. It returns as soon as ctx ends. The slice
	// of queries and the slice of readings are the caller's to change afterwards.
	// What a reading refers to may be shared with others, and must not be changed.
	//
	// A call may carry any subset of the queries in use, so what a source
	// remembers between calls must expire by age, not by absence.
	Read(ctx context.Context, queries []Query) ([]Reading, error)

	// Close releases every connection.
	Close() error
}

// ErrUnsuitable is wrapped by a [Reading.Err] that waiting will not cure: the
// query asks for something that cannot be counted.
var ErrUnsuitable = errors.New("cannot be scaled on")

// A Query selects the queues of one trigger.
type Query struct {
	// Queues are selected by name, whether or not Exclude matches them.
	Queues []string
	// Pattern selects further queues, and Exclude takes some of those out
	// again. Either may be nil.
	Pattern, Exclude *regexp.Regexp
	// Inferred means that the user did not choose the queues. So none is misspelt,
	// and one that only Pattern selects is left out if it cannot be read.
	Inferred bool

	// Lookahead is how long before its time a scheduled job counts as due.
	Lookahead time.Duration
	// Missing says what a named queue that does not exist counts as.
	Missing Missing
	// Rates means that the trigger plans by [Queue.Taken], so a failure to measure that is worth reporting.
	Rates bool
	// Fresh means that pods are about to be removed on this answer, so a source
	// that spreads its work over several calls should do this query's share now.
	Fresh bool
}

// Selects reports whether the query covers the named queue.
func (q Query) Selects(queue string) bool {
	if slices.Contains(q.Queues, queue) {
		return true
	}
	return q.Pattern != nil && q.Pattern.MatchString(queue) &&
		(q.Exclude == nil || !q.Exclude.MatchString(queue))
}

// Missing is what to make of a queue that does not exist.
type Missing int

const (
	// MissingIsError fails the reading.
	MissingIsError Missing = iota
	// MissingIsEmpty counts no jobs. One that has never been seen is a [SuspectQueue].
	MissingIsEmpty
	// MissingWakes sets [Reading.NeedsWorker], for workers that declare their own queue.
	MissingWakes
)
