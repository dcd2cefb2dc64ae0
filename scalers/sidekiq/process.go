package sidekiq

import (
	"slices"
	"time"
)

const (
	// heartbeatTTL is how long Redis keeps a process's hash after its last beat.
	heartbeatTTL = time.Minute
	// frozenAfter is longer than that, so only a hash that has lost its expiry gets this old.
	frozenAfter = 90 * time.Second
	// beatLag allows for the time between a process listing its jobs and writing the beat.
	beatLag = time.Second
)

// A process is a member of the set `processes`, or was one until it went silent.
type process struct {
	identity string
	profile
	hasProfile     bool
	retryProfileAt time.Time

	heartbeat
	alive    bool
	foundAt  time.Time // when it was first seen in the set
	absentAt time.Time // when the set was last read without it, or zero
	readAt   time.Time // when the heartbeat was last asked for
	beatAt   time.Time // when it was last seen to change
	// The last beat was written after lastBeatAfter, and the one before it after
	// previousBeatAfter. So the last one shows every job taken by previousBeatAfter.
	previousBeatAfter, lastBeatAfter time.Time
	// reportedAt is about the earliest that the last beat can have listed the jobs.
	reportedAt time.Time

	work           work
	previousReport report
	// taken are jobs that left a queue since the last beat while it had threads free.
	taken []job
	// unexpectedJobs is how many more jobs the last beat showed than it was thought to have.
	unexpectedJobs int
	lists          jobLists

	// lastListing is the latest of the roster's listings that had it.
	lastListing int
	pruned      bool // it went silent, and is no longer in the set
	// mayHaveTaken means that its queues were touched too late for its last beat to show it.
	mayHaveTaken bool
}

// A heartbeat is the part of a process's hash that changes.
type heartbeat struct {
	beat  float64 // by the worker's clock, so never compared with ours; 0 if malformed
	stamp uint64  // a hash of the beat's text
	busy  int
	quiet bool // it was told to take no more jobs
}

// observe takes in the heartbeat that Redis had when it was asked.
func (p *process) observe(h heartbeat, asked time.Time) {
	p.unexpectedJobs = 0
	if h != p.heartbeat || p.beatAt.IsZero() {
		p.unexpectedJobs = max(0, h.busy-p.load())
		if h.stamp != p.stamp || p.beatAt.IsZero() {
			p.previousBeatAfter, p.lastBeatAfter = p.lastBeatAfter, p.readAt
			p.reportedAt = latest(p.readAt, p.absentAt, asked.Add(-heartbeatTTL)).Add(-beatLag)
			p.mayHaveTaken, p.previousReport = false, report{p.busy, p.work.jobs}
		}
		p.heartbeat, p.beatAt = h, asked
		p.outdateWork()
		p.taken, p.lists = nil, jobLists{}
	}
	p.alive, p.readAt = asked.Sub(p.beatAt) < frozenAfter, asked
}

// reportedSince reports whether the last beat shows every job that was taken by t.
func (p *process) reportedSince(t time.Time) bool { return !p.previousBeatAfter.Before(t) }

// beating reports whether the hash is too fresh to expire. Sidekiq never
// deletes it, not even at a clean exit, so if it is gone Redis has lost it.
func (p *process) beating(now time.Time) bool { return p.alive && now.Sub(p.beatAt) < twoBeats }

// fetching reports whether the process takes new jobs.
func (p *process) fetching() bool { return p.alive && !p.quiet }

// load is how many threads are known or thought to be in use.
func (p *process) load() int {
	n := p.busy
	for _, j := range p.taken {
		n += j.count
	}
	return n
}

// size is about how many bytes are remembered of the process.
func (p *process) size() int {
	return processSize + len(p.identity) + len(p.host) + p.queuesSize + p.work.size + len(p.previousReport.jobs)*jobSize
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

func earliest(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }
