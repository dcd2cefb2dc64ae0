package sidekiq

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	transport "github.com/busyhold/busyhold/internal/transport/redis"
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
			p = &process{identity: identity, profile: profile{host: hostOf(identity)}, absentAt: s.link.listedAt}
		}
		next[identity], p.pruned = p, false
		if !p.described && !now.Before(p.lookAt) {
			asked[p] = pipe.HMGet(ctx, s.key(identity), "info", "concurrency", "busy")
		}
	}
	if err := transport.Send(ctx, pipe); err != nil {
		return err
	}
	if len(asked) > 0 {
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
	if err := s.readLeavers(ctx, next); err != nil {
		return err
	}
	next.forgetSilent(now)
	if len(next) != len(s.roster) {
		s.directory = nil
	}
	s.roster, s.link.listedAt = next, now
	return nil
}

// readLeavers finds out why processes have left the set, and adds to next those
// that did not sign off. Signing off leaves the heartbeat and deletes the work
// hash. The others were pruned after going silent, or Redis lost them.
func (s *source) readLeavers(ctx context.Context, next roster) error {
	type leaver struct {
		*process
		beat          *redis.SliceCmd
		work, oldWork *redis.IntCmd
	}
	var leavers []leaver
	pipe := s.link.conn.Pipeline()
	for identity, p := range s.roster {
		switch {
		case next[identity] != nil || p.beatAt.IsZero():
		case p.pruned:
			next[identity] = p
		default:
			// LLEN fails on a hash, which shows that one exists without fetching it or needing another right.
			leavers = append(leavers, leaver{
				process: p,
				beat:    pipe.HMGet(ctx, s.key(identity), "beat", "busy"),
				work:    pipe.LLen(ctx, s.key(identity+":work")),
				oldWork: pipe.LLen(ctx, s.key(identity+":workers")),
			})
		}
	}
	if err := transport.Send(ctx, pipe); err != nil {
		return err
	}
	now := s.now()
	for _, l := range leavers {
		_, hasBeat, err := fields(l.beat)
		if err != nil {
			return s.keyError(l.identity, err)
		}
		hasWork := l.work.Err() != nil || l.oldWork.Err() != nil
		if hasBeat && !hasWork {
			continue
		}
		if l.beating(now) {
			s.link.doubtedAt = now
		}
		l.observe(heartbeat{}, false, now)
		next[l.identity], l.pruned = l.process, true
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
		if !p.alive && !p.pruned {
			hosts = append(hosts, p.host)
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// liveHosts returns the hosts of the processes that are reporting. It returns
// previous if that is still right, and never changes it.
func (r roster) liveHosts(previous map[string]bool) map[string]bool {
	hosts := make(map[string]bool, len(previous))
	for _, p := range r {
		if p.alive {
			hosts[p.host] = true
		}
	}
	if maps.Equal(hosts, previous) {
		return previous
	}
	return hosts
}

// fields returns the reply to an HMGET, and whether any of the fields exists.
func fields(cmd *redis.SliceCmd) (values []string, found bool, err error) {
	if err := cmd.Err(); err != nil && !transport.WrongType(err) {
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
