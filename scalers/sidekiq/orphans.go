package sidekiq

import (
	"context"
	"slices"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/busyhold/busyhold/scalers/internal/redis"
)

// Sidekiq Pro's super_fetch keeps each running job in a private list of its
// process. A process that starts puts back those of any whose heartbeat has expired.
const (
	checkOrphansEvery = 5 * time.Second
	maxDeadFetchers   = 50
	maxPrivateLists   = 2000
)

// An orphanedList is a private list of a dead process that still holds jobs.
type orphanedList struct {
	queue   string
	foundAt time.Time
	// ignored means that a process has started since, and left the jobs where they are.
	ignored bool
}

// orphans is what is known of the private lists of dead processes.
type orphans struct {
	checkedAt time.Time
	lists     map[string]orphanedList // by key
	byQueue   map[string]int          // the jobs that a new process would recover
}

// readOrphans takes the members of `super_processes`.
func (s *source) readOrphans(ctx context.Context, fetchers []string) error {
	now := s.now()
	dead := slices.DeleteFunc(fetchers, func(identity string) bool {
		p := s.roster.processes[identity]
		return p != nil && p.hasHash
	})
	if len(dead) == 0 {
		s.orphans = orphans{}
		return nil
	}
	if now.Sub(s.orphans.checkedAt) < checkOrphansEvery {
		return nil
	}
	slices.Sort(dead)
	lengths, err := s.readPrivateLists(ctx, dead[:min(len(dead), maxDeadFetchers)])
	if err != nil {
		return err
	}

	next := orphans{checkedAt: now, lists: map[string]orphanedList{}, byQueue: map[string]int{}}
	for key, llen := range lengths {
		// The key is queue:sq|<identity>|<queue>.
		parts := strings.SplitN(key, "|", 3)
		jobs, err := length(llen)
		if err != nil || jobs == 0 || len(parts) < 3 {
			continue
		}
		list, known := s.orphans.lists[key]
		if !known {
			list = orphanedList{queue: parts[2], foundAt: now}
		}
		listeners := s.roster.listeners(list.queue)
		list.ignored = list.ignored || slices.ContainsFunc(listeners, func(p *process) bool {
			return p.foundAt.After(list.foundAt) && p.beatAt.Sub(p.foundAt) > twoBeats
		})
		next.lists[key] = list
		// Only a process that starts recovers them. Counting them would keep the old process's pod, so that none ever starts.
		hasOldListener := slices.ContainsFunc(listeners, func(p *process) bool {
			return p.fetching(now) && p.foundAt.Before(list.foundAt)
		})
		if !list.ignored && !hasOldListener {
			next.byQueue[list.queue] += jobs
		}
	}
	s.orphans = next
	return nil
}

// readPrivateLists returns the length of each private list of the processes, by key.
func (s *source) readPrivateLists(ctx context.Context, identities []string) (map[string]*goredis.IntCmd, error) {
	pipe := s.link.Pipeline()
	var sets []*redis.Set
	for _, identity := range identities {
		sets = append(sets, &redis.Set{Key: s.key(identity + ":super_queues"), Limit: maxPrivateLists})
	}
	if err := s.link.ReadSets(ctx, pipe, sets...); err != nil {
		return nil, err
	}
	lengths := map[string]*goredis.IntCmd{}
	for _, set := range sets {
		for _, key := range set.Members {
			if len(lengths) < maxPrivateLists {
				lengths[key] = pipe.LLen(ctx, s.key(key))
			}
		}
	}
	return lengths, redis.Send(ctx, pipe)
}
