package sidekiq

import (
	"context"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/busyhold/busyhold/scalers/internal/redis"
)

// beatsEvery is how long a refresh of a few queries may leave out the processes that they are not about.
const beatsEvery = time.Second

// readCounts reads the length of each selected queue, and then the heartbeats, in one round trip.
func (s *source) readCounts(ctx context.Context, selections []selection, queues []*queue) error {
	pipe, asked := s.link.Pipeline(), s.now()
	lengths := make([]*goredis.IntCmd, len(queues))
	for i, q := range queues {
		lengths[i] = pipe.LLen(ctx, q.key)
	}
	processes := s.beatsToRead(queues, isPoll(selections), asked)
	beats := make([]*goredis.SliceCmd, len(processes))
	for i, p := range processes {
		beats[i] = pipe.HMGet(ctx, s.key(p.identity), heartbeatFields...)
	}
	if err := redis.Send(ctx, pipe); err != nil {
		return err
	}

	for i, p := range processes {
		switch values, found, err := hashFields(beats[i]); {
		case err != nil:
			return s.keyError(p.identity, err)
		case found:
			s.observeBeat(p, parseHeartbeat(values), asked)
		default:
			s.observeMissing(p, asked)
		}
	}
	now := s.now()
	for i, q := range queues {
		q.observe(lengths[i], now)
		if q.unclaimed > 0 {
			q.creditTo(s.roster.listeners(q.name), now)
		}
	}
	return nil
}

// beatsToRead returns the processes whose heartbeats this read needs. A poll
// takes them all, since any process may turn out to run a selected queue's job.
func (s *source) beatsToRead(queues []*queue, poll bool, now time.Time) []*process {
	// A pod's other processes can keep it too, so the listeners' hosts are what counts.
	hosts := map[string]bool{}
	if !poll {
		for _, q := range queues {
			for _, p := range s.roster.listeners(q.name) {
				hosts[p.host] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(s.roster.directory().all), func(p *process) bool {
		due := poll || hosts[p.host] || now.Sub(p.readAt) >= beatsEvery
		return !due || p.pruned || !p.hasProfile
	})
}

func (s *source) observeBeat(p *process, h heartbeat, asked time.Time) {
	if !p.beatAt.IsZero() && h.stamp != p.stamp {
		s.roster.lastBeatAt = asked
	}
	p.observe(h, asked)
}
