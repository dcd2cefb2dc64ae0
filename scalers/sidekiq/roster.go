package sidekiq

import (
	"context"
	"maps"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/busyhold/busyhold/scalers/internal/redis"
)

const (
	// retryProfileAfter spaces out the reads of members that have no hash. Nearly
	// all are dead, but one that was stuck in a job can come back.
	retryProfileAfter = 2 * time.Second
	// profileBatch keeps a reply within its limit when each process lists hundreds of queues.
	profileBatch = 64
)

// A roster holds every process that is known, by identity.
type roster struct {
	processes map[string]*process
	listedAt  time.Time // when this link last read the set
	listings  int       // how often the set has been read
	// lastBeatAt is when any process was last seen to beat again.
	lastBeatAt time.Time
	// enqueuesDueJobs means that some process is running that moves due jobs to their queues.
	enqueuesDueJobs bool

	cachedDirectory *directory      // nil when a process or its queues have changed
	hosts           map[string]bool // of the live processes; replaced, never changed
	scratchHosts    map[string]bool // kept only to be filled again
}

// readRoster brings the roster in line with the members of `processes`.
func (s *source) readRoster(ctx context.Context, members []string) error {
	r, now := &s.roster, s.now()
	r.listings++
	var unread []*process
	for _, identity := range members {
		p := r.processes[identity]
		if p == nil {
			p = &process{identity: identity, profile: profile{host: hostOf(identity)}, absentAt: r.listedAt, foundAt: now}
			r.processes[identity] = p
		}
		p.lastListing, p.pruned = r.listings, false
		if !p.hasProfile && !now.Before(p.retryProfileAt) {
			unread = append(unread, p)
		}
	}
	r.listedAt = now

	var leavers []*process
	for _, p := range r.processes {
		switch {
		case p.lastListing == r.listings, p.pruned:
		case p.beatAt.IsZero():
			r.remove(p)
		default:
			leavers = append(leavers, p)
		}
	}
	if err := s.readLeavers(ctx, leavers); err != nil {
		return err
	}
	r.forgetPruned(now)
	return s.readProfiles(ctx, unread)
}

func (s *source) readProfiles(ctx context.Context, processes []*process) error {
	if len(processes) == 0 {
		return nil
	}
	room := maxRosterSize - s.roster.size()
	known, added := s.roster.directory().byQueue, map[string]bool{}
	for batch := range slices.Chunk(processes, profileBatch) {
		pipe := s.link.Pipeline()
		replies := make([]*goredis.SliceCmd, len(batch))
		for i, p := range batch {
			replies[i] = pipe.HMGet(ctx, s.key(p.identity), "info", "concurrency", "busy")
		}
		if err := redis.Send(ctx, pipe); err != nil {
			return err
		}
		for i, p := range batch {
			values, found, err := hashFields(replies[i])
			if err != nil {
				return s.keyError(p.identity, err)
			}
			if !found {
				p.retryProfileAt = s.now().Add(retryProfileAfter)
				continue
			}
			profile := parseProfile(p.identity, values[0], values[1])
			for _, name := range profile.queues {
				if known[name] == nil {
					added[name] = true
				}
			}
			room -= len(profile.host) + profile.queuesSize
			if room < 0 || len(known)+len(added) > maxAnnouncedQueues {
				return errRosterTooLarge
			}
			p.profile, p.hasProfile, p.alive = profile, true, true
			s.roster.cachedDirectory = nil
		}
	}
	return nil
}

// readLeavers finds out why processes have left the set. One that signs off
// leaves its heartbeat and deletes its work hash, and is forgotten. Any other
// was pruned after going silent, or Redis lost it by a flush or an eviction.
func (s *source) readLeavers(ctx context.Context, leavers []*process) error {
	pipe := s.link.Pipeline()
	beats, work := make([]*goredis.SliceCmd, len(leavers)), make([][]*goredis.IntCmd, len(leavers))
	for i, p := range leavers {
		beats[i] = pipe.HMGet(ctx, s.key(p.identity), "beat", "busy")
		for _, key := range s.workKeys(p) {
			// LLEN fails on a hash, which shows that one exists without fetching it or needing another right.
			work[i] = append(work[i], pipe.LLen(ctx, key))
		}
	}
	if err := redis.Send(ctx, pipe); err != nil {
		return err
	}

	now := s.now()
	for i, p := range leavers {
		_, hasBeat, err := hashFields(beats[i])
		if err != nil {
			return s.keyError(p.identity, err)
		}
		hasWork := slices.ContainsFunc(work[i], func(llen *goredis.IntCmd) bool { return redis.WrongType(llen.Err()) })
		if hasBeat && !hasWork {
			s.roster.remove(p)
			continue
		}
		s.observeMissing(p, now)
		p.pruned = true
	}
	return nil
}

func (r *roster) remove(p *process) {
	delete(r.processes, p.identity)
	r.cachedDirectory = nil
}

// size is about how many bytes the roster takes.
func (r *roster) size() (total int) {
	for _, p := range r.processes {
		total += p.size()
	}
	return total
}

// liveHosts returns the hosts of the processes that are reporting.
func (r *roster) liveHosts() map[string]bool {
	clear(r.scratchHosts)
	for _, p := range r.processes {
		if p.alive {
			r.scratchHosts[p.host] = true
		}
	}
	if !maps.Equal(r.scratchHosts, r.hosts) {
		r.hosts = maps.Clone(r.scratchHosts)
	}
	return r.hosts
}
