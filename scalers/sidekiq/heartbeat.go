package sidekiq

import (
	"hash/maphash"
	"math"
	"slices"
	"strconv"
	"time"
)

// beatsEvery is how long a read for fresh queries alone may leave out the
// processes that those queries are not about.
const beatsEvery = time.Second

var heartbeatFields = []string{"beat", "busy", "quiet"}

var stampSeed = maphash.MakeSeed()

// parseHeartbeat takes the values of heartbeatFields.
func parseHeartbeat(values []string) heartbeat {
	h := heartbeat{
		stamp: maphash.String(stampSeed, values[0]),
		busy:  threadCount(values[1]),
		// Sidekiq's Redis clients have written the flag in both ways.
		quiet: values[2] == "true" || values[2] == "1",
	}
	if beat, err := strconv.ParseFloat(values[0], 64); err == nil && !math.IsNaN(beat) {
		h.beat = beat
	}
	return h
}

// beatsToRead returns the processes whose heartbeats this read needs. A regular
// poll takes them all, since any process may turn out to run a selected queue's job.
func (s *source) beatsToRead(states []queryState, now time.Time) []*process {
	regular, wanted := isRegularPoll(states), map[*process]bool{}
	if !regular {
		for i := range states {
			for _, m := range s.roster.directory().members(states[i].queues) {
				wanted[m.process] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(s.roster.directory().all), func(p *process) bool {
		due := regular || wanted[p] || now.Sub(p.readAt) >= beatsEvery
		return p.pruned || !due
	})
}

func (s *source) observeBeat(p *process, h heartbeat, asked time.Time) {
	if !p.beatAt.IsZero() && h.stamp != p.stamp {
		s.roster.lastBeatAt = asked
	}
	p.observe(h, asked)
}

// observeMissing notes that Redis had no heartbeat of the process when it was asked.
func (s *source) observeMissing(p *process, asked time.Time) {
	if p.beating(asked) {
		s.lostBeatAt = asked
	}
	if p.alive && p.readAt.Before(s.connectedAt) {
		// It went silent while nothing watched its queues.
		p.mayHaveTaken = true
	}
	p.alive, p.readAt, p.unexpectedJobs = false, asked, 0
}
