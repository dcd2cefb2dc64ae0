package sidekiq

import (
	"context"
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

// readMembers brings the roster in line with the members of `processes`.
func (s *source) readMembers(ctx context.Context, members []string) error {
	r, now := &s.roster, s.now()
	listed := make(map[*process]bool, len(members))
	var unread []*process
	for _, identity := range members {
		p := r.processes[identity]
		if p == nil {
			p = &process{identity: identity, profile: profile{host: hostOf(identity)}, foundAt: now}
			r.add(p)
		}
		listed[p], p.pruned = true, false
		if !p.hasProfile && !now.Before(p.retryProfileAt) {
			unread = append(unread, p)
		}
	}

	var leavers []*process
	for _, p := range r.processes {
		switch {
		case listed[p], p.pruned:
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
	room := maxInfo
	for _, p := range s.roster.processes {
		room -= p.infoLength
	}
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
			if room -= len(values[0]); room < 0 {
				return errTooMuchInfo
			}
			p.profile, p.hasProfile = parseProfile(p.identity, values[0], values[1]), true
			p.published, s.roster.cachedDirectory = nil, nil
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

// observeMissing notes that Redis had no heartbeat of the process when it was asked.
func (s *source) observeMissing(p *process, asked time.Time) {
	if p.beating(asked) {
		s.lostBeatAt = asked
	}
	p.hasHash, p.readAt, p.unexpectedJobs = false, asked, 0
}
