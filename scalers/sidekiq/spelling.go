package sidekiq

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/busyhold/busyhold/internal/transport/redis"
	"github.com/busyhold/busyhold/scalers"
)

// checkSpellingEvery is long, since the set of all queues may be large.
const checkSpellingEvery = 30 * time.Second

// A speller finds the queues that were likely meant. To Redis a misspelt queue is just an empty one.
type speller struct {
	checkedAt time.Time
	// meant holds, for a name that Sidekiq has never used, the one like it that Sidekiq has.
	meant map[string]string
}

// decoration is what sidekiq.yml or a habit adds to a name: a symbol's colon, a weight, or further names.
var decoration = regexp.MustCompile(`^:|[:=]\d+$|\|.*`)

// weighted is a name with the weight that sidekiq.yml gives it, or else a real one such as shard:1.
var weighted = regexp.MustCompile(`^(.+)[:=]\d+$`)

func (s *source) readSpellings(ctx context.Context, queries []scalers.Query, idx index) error {
	var newNames []string
	for _, query := range queries {
		for _, name := range query.Queues {
			if s.queues[name] == nil {
				newNames = append(newNames, name)
			}
		}
	}
	// A weight changes what is counted, so even the first answer has to know of it.
	now := s.now()
	if now.Sub(s.speller.checkedAt) < checkSpellingEvery && !slices.ContainsFunc(newNames, weighted.MatchString) {
		return nil
	}
	s.speller.checkedAt = now
	if idx.queues == nil {
		pipe := s.link.Pipeline()
		queues := pipe.SMembers(ctx, s.key("queues"))
		if _, err := s.link.SendLarge(ctx, pipe, func(io.Reader) []byte { return nil }); errors.Is(err, redis.ErrAbandoned) {
			return nil
		} else if err != nil {
			return err
		}
		idx.queues = queues.Val()
	}
	s.speller.meant = s.likelyMeant(slices.AppendSeq(newNames, maps.Keys(s.queues)), s.knownQueues(idx))
	return nil
}

func (s *source) likelyMeant(typed, known []string) map[string]string {
	exists, byLowerCase := map[string]bool{}, map[string]string{}
	for _, name := range known {
		exists[name], byLowerCase[strings.ToLower(name)] = true, name
	}
	meant := map[string]string{}
	for _, name := range typed {
		if q := s.queues[name]; exists[name] || (q != nil && q.isReal) {
			continue
		}
		if bare := decoration.ReplaceAllString(name, ""); exists[bare] {
			meant[name] = bare
		} else if other := byLowerCase[strings.ToLower(bare)]; other != "" {
			meant[name] = other
		}
	}
	return meant
}

// hasWeight reports whether the name is that of another queue, with a weight after it.
func (sp speller) hasWeight(name string) bool {
	meant := sp.meant[name]
	return meant != "" && weighted.ReplaceAllString(name, "$1") == meant
}

// appendUnweighted adds the queues that the query names with a weight. The name
// as typed stays selected too, since it may only await its first job.
func (sp speller) appendUnweighted(names []string, query scalers.Query) []string {
	for _, name := range query.Queues {
		if sp.hasWeight(name) {
			names = append(names, sp.meant[name])
		}
	}
	return names
}

// checkSpelling notes a misspelt queue in the snapshot. That is no error, since the name may only await its first job.
func (s *source) checkSpelling(snap *scalers.Snapshot, state *queryState) {
	for i, q := range snap.Queues {
		meant := s.speller.meant[q.Name]
		if meant == "" {
			continue
		}
		hasJobs, hasWorker := q.Waiting+q.Due+q.Running > 0, len(s.roster.directory().byQueue[q.Name]) > 0
		switch {
		case hasJobs || hasWorker:
			state.queues[i].isReal = true
			delete(s.speller.meant, q.Name)
		case state.query.Selects(meant):
		case s.speller.hasWeight(q.Name):
			snap.Suspect = fmt.Sprintf("Sidekiq has no queue %q, but has %q, which is counted for it; leave the weight out", q.Name, meant)
		default:
			snap.Suspect = fmt.Sprintf("Sidekiq has no queue %q, but has %q; write the name exactly so, with no weight", q.Name, meant)
		}
	}
}
