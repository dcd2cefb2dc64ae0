package sidekiq

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// lookAgainAfter spaces out the reads of members that have no hash. Nearly all
// are dead, but one that was stuck in a job can come back.
const lookAgainAfter = 2 * time.Second

// A roster holds the members of the `processes` set by identity.
type roster map[string]*process

// readNewcomers brings the roster in line with the set, and reads the profile
// of each process once.
func (s *source) readNewcomers(ctx context.Context, members []string) error {
	now := s.now()
	next := make(roster, len(members))
	asked := map[*process]*redis.SliceCmd{}
	pipe := s.link.conn.Pipeline()
	for _, identity := range members {
		p := s.roster[identity]
		if p == nil {
			p = &process{identity: identity, profile: profile{host: hostOf(identity)}}
		}
		next[identity] = p
		if !p.described && !now.Before(p.lookAt) {
			asked[p] = pipe.HMGet(ctx, s.key(identity), "info", "concurrency", "busy")
		}
	}
	if err := send(ctx, pipe); err != nil {
		return err
	}
	if len(asked) > 0 || len(next) != len(s.roster) {
		s.directory = nil
	}
	for p, cmd := range asked {
		values, found, err := fields(cmd)
		if err != nil {
			return s.keyError(p.identity, err)
		}
		p.lookAt = now.Add(lookAgainAfter)
		if found {
			p.profile, p.described = parseProfile(p.identity, values[0], values[1]), true
			p.alive = true
		}
	}
	previous := s.roster
	s.roster = next
	return s.readLeavers(ctx, previous)
}

// readLeavers tells processes that have signed off from those that Redis has
// lost, by a flush, an eviction, or a restart behind a proxy that kept our
// connection. Signing off leaves the heartbeat, and deletes the work hash.
func (s *source) readLeavers(ctx context.Context, previous roster) error {
	now := s.now()
	for identity, p := range previous {
		if s.roster[identity] != nil || !p.beating(now) {
			continue
		}
		pipe := s.link.conn.Pipeline()
		beat, work := pipe.HMGet(ctx, s.key(identity), "beat", "busy"), s.askWork(ctx, pipe, p)
		if err := send(ctx, pipe); err != nil {
			return err
		}
		_, found, err := fields(beat)
		if err != nil {
			return s.keyError(identity, err)
		}
		if !found || len(work()) > 0 {
			s.link.doubtedAt = now
			break
		}
	}
	return nil
}

// sorted returns the processes in an order that does not change between reads.
func (r roster) sorted() []*process {
	all := make([]*process, 0, len(r))
	for _, identity := range slices.Sorted(maps.Keys(r)) {
		all = append(all, r[identity])
	}
	return all
}

// silent returns the hosts of members whose hash has expired.
func (r roster) silent() []string {
	var hosts []string
	for _, p := range r {
		if !p.alive {
			hosts = append(hosts, p.host)
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// fields returns the reply to an HMGET, and whether any of the fields exists.
func fields(cmd *redis.SliceCmd) (values []string, found bool, err error) {
	if err := cmd.Err(); err != nil && !wrongType(err) {
		return nil, false, err
	}
	for _, value := range cmd.Val() {
		text, ok := value.(string)
		values, found = append(values, text), found || ok
	}
	return values, found, nil
}

// count reads a number of threads, or 0 if it is none.
func count(text string) int {
	n, err := strconv.ParseUint(text, 10, 20)
	if err != nil {
		return 0
	}
	return int(n)
}
