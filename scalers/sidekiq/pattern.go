package sidekiq

import (
	"regexp"
	"slices"
	"sort"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

// retryRefusedAfter is how long patterns that matched too much are not tried again.
const retryRefusedAfter = 10 * time.Second

// A matcher tries each pattern on each queue's name once, and not at every read.
type matcher struct {
	present  map[string]bool
	arrivals []arrival // of the names that are present, oldest first
	// version changes with the set of names.
	version int
	results map[patterns]*matches
}

// An arrival is a queue's name, and the version in which it appeared.
type arrival struct {
	name    string
	version int
}

type patterns struct{ include, exclude *regexp.Regexp }

// matches are the names that a pair of patterns selected, as of a version.
type matches struct {
	names    []string
	version  int
	wantedAt time.Time

	refusal error // why names were dropped
	retryAt time.Time
}

// learn takes the names of all queues. It may repeat some.
func (m *matcher) learn(names []string) {
	present, known := make(map[string]bool, len(m.present)), len(m.arrivals)
	for _, name := range names {
		if !m.present[name] && !present[name] {
			m.arrivals = append(m.arrivals, arrival{name, m.version + 1})
		}
		present[name] = true
	}
	if len(m.arrivals) != known || len(present) != known {
		m.arrivals = slices.DeleteFunc(m.arrivals, func(a arrival) bool { return !present[a.name] })
		m.present = present
		m.version++
	}
}

// match returns the names that the query's patterns select, until the next call.
func (m *matcher) match(query scalers.Query, now time.Time) ([]string, error) {
	key := patterns{query.Pattern, query.Exclude}
	r := m.results[key]
	if r == nil {
		r = &matches{}
		m.results[key] = r
	}
	r.wantedAt = now
	if now.Before(r.retryAt) {
		return nil, r.refusal
	}
	if r.version == m.version {
		return r.names, nil
	}

	r.names = slices.DeleteFunc(r.names, func(name string) bool { return !m.present[name] })
	query.Queues = nil // other queries with these patterns share the result
	untried := sort.Search(len(m.arrivals), func(i int) bool { return m.arrivals[i].version > r.version })
	for _, a := range m.arrivals[untried:] {
		if query.Selects(a.name) {
			r.names = append(r.names, a.name)
		}
	}
	// A name may have left and come back since the last call.
	slices.Sort(r.names)
	r.names, r.version = slices.Compact(r.names), m.version
	return r.names, nil
}

// refuse frees the matches of a query that is past a limit, and has match return err for a while.
func (m *matcher) refuse(query scalers.Query, err error, now time.Time) {
	if r := m.results[patterns{query.Pattern, query.Exclude}]; r != nil {
		*r = matches{wantedAt: now, refusal: err, retryAt: now.Add(retryRefusedAfter)}
	}
}
