package sidekiq

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

// checkSpellingEvery is long, since the set of all queues may be large.
const checkSpellingEvery = 30 * time.Second

// A speller finds the queues that were likely meant. To Redis a misspelt queue is just an empty one.
type speller struct {
	checkedAt time.Time
	// meant holds, for a name that Sidekiq has never used, the one like it that Sidekiq has.
	meant map[string]string
	// used holds the triggers' names that Sidekiq has been seen to use. It forgets one with no jobs when its workers stop.
	used map[string]bool
}

// decoration is what sidekiq.yml or a habit adds to a name: a symbol's colon, a weight, or further names.
var decoration = regexp.MustCompile(`^:|[:=]\d+$|\|.*`)

var weighted = regexp.MustCompile(`^(.+)[:=]\d{1,3}$`)

// CutWeight takes off what may be the weight that sidekiq.yml gives a queue, as
// in critical:2. It may as well be part of a real name, such as shard:1.
func CutWeight(name string) (queue string, found bool) {
	if match := weighted.FindStringSubmatch(name); match != nil {
		return match[1], true
	}
	return name, false
}

func (s *source) readSpellings(ctx context.Context, queries []scalers.Query, idx index) error {
	// A weight changes what is counted, so even the first answer has to know of it.
	isNewWithWeight := func(name string) bool {
		return strings.ContainsAny(name, ":=") && s.queues[name] == nil && weighted.MatchString(name)
	}
	addsWeight := func(query scalers.Query) bool { return slices.ContainsFunc(query.Queues, isNewWithWeight) }
	now := s.now()
	if now.Sub(s.speller.checkedAt) < checkSpellingEvery && !slices.ContainsFunc(queries, addsWeight) {
		return nil
	}
	s.speller.checkedAt = now
	if idx.queues == nil && s.link.BoundsSets() {
		if err := s.readQueueNames(ctx, &idx); err != nil {
			return err
		}
	}
	typed := slices.Collect(maps.Keys(s.queues))
	for _, query := range queries {
		typed = append(typed, query.Queues...)
	}
	s.speller.compare(typed, s.knownQueues(idx))
	return nil
}

// compare finds what each typed name is likely to mean, given the queues that Sidekiq knows.
func (sp *speller) compare(typed, known []string) {
	exists, byLowerCase := map[string]bool{}, map[string]string{}
	for _, name := range known {
		exists[name], byLowerCase[strings.ToLower(name)] = true, name
	}
	usedBefore := sp.used
	sp.meant, sp.used = map[string]string{}, map[string]bool{}
	for _, name := range typed {
		if exists[name] || usedBefore[name] {
			sp.used[name] = true
			continue
		}
		if bare := decoration.ReplaceAllString(name, ""); exists[bare] {
			sp.meant[name] = bare
		} else if other := byLowerCase[strings.ToLower(bare)]; other != "" {
			sp.meant[name] = other
		}
	}
}

// hasWeight reports whether the name is that of another queue, with a weight after it.
func (sp *speller) hasWeight(name string) bool {
	meant := sp.meant[name]
	if meant == "" {
		return false
	}
	queue, _ := CutWeight(name)
	return queue == meant
}

// appendUnweighted adds the queues that the query names with a weight. The name
// as typed stays selected too, since it may only await its first job.
func (sp *speller) appendUnweighted(names []string, query scalers.Query) []string {
	for _, name := range query.Queues {
		if sp.hasWeight(name) {
			names = append(names, sp.meant[name])
		}
	}
	return names
}

// checkSpelling notes a misspelt queue in the snapshot. That is no error, since the name may only await its first job.
func (s *source) checkSpelling(snap *scalers.Snapshot, query scalers.Query) {
	for _, q := range snap.Queues {
		meant := s.speller.meant[q.Name]
		if meant == "" {
			continue
		}
		hasJobs, hasWorker := q.Waiting+q.Due+q.Running > 0, len(s.roster.directory().byQueue[q.Name]) > 0
		switch {
		case hasJobs || hasWorker:
			s.speller.used[q.Name] = true
			delete(s.speller.meant, q.Name)
		case query.Selects(meant):
		case s.speller.hasWeight(q.Name):
			snap.Suspect = fmt.Sprintf("Sidekiq has no queue %q, but has %q, which is counted for it; leave the weight out", q.Name, meant)
		default:
			snap.Suspect = fmt.Sprintf("Sidekiq has no queue %q, but has %q; write the name exactly so, with no weight", q.Name, meant)
		}
	}
}
