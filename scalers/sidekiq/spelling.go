package sidekiq

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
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

func (s *source) readSpellings(ctx context.Context, idx index) error {
	now := s.now()
	if now.Sub(s.speller.checkedAt) < checkSpellingEvery {
		return nil
	}
	s.speller = speller{checkedAt: now, meant: map[string]string{}}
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
	exists, byLowerCase := map[string]bool{}, map[string]string{}
	for _, name := range s.knownQueues(idx) {
		exists[name], byLowerCase[strings.ToLower(name)] = true, name
	}
	for name := range s.queues {
		if meant := byLowerCase[strings.ToLower(decoration.ReplaceAllString(name, ""))]; meant != "" && !exists[name] {
			s.speller.meant[name] = meant
		}
	}
	return nil
}

// check notes a misspelt queue in the snapshot. That is no error, since the name may only await its first job.
func (sp speller) check(snap *scalers.Snapshot, query scalers.Query) {
	for _, q := range snap.Queues {
		if isUsed := q.Waiting+q.Due+q.Running > 0; isUsed {
			delete(sp.meant, q.Name)
		}
		if meant := sp.meant[q.Name]; meant != "" && !query.Selects(meant) {
			snap.Suspect = fmt.Sprintf("Sidekiq has no queue %q, but has %q; write the name exactly so, with no weight", q.Name, meant)
		}
	}
}
