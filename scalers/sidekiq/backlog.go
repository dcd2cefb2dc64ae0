package sidekiq

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/internal/redis"
)

// Sidekiq counts nothing for a queue, so while jobs wait its two ends are
// sampled. The oldest job gives the wait. The newest is remembered, and how far
// it has moved by the next sample gives the arrivals, and so the jobs taken.
const (
	maxSampledQueues = 100
	sampleRate       = 1 << 20 // bytes a second, for all queues together
	// maxMarker is the longest job that is remembered, and maxMarkerMove how far Redis looks for it.
	maxMarker     = 16 << 10
	maxMarkerMove = 20_000
	// retryCommandAfter is how long a command that Redis has refused is left out.
	retryCommandAfter = time.Minute
)

// optionalCommands says which of the commands that sample a queue Redis has refused, and when.
type optionalCommands struct {
	lindex, lpos bool
	at           time.Time
}

var samplingRefused = scalers.FailedDefence{
	Name:  "backlog-rate",
	Cause: "Redis refuses LINDEX or LPOS, so jobs seem to be taken more slowly than they are, and maxWait asks for too many pods; grant +lindex +lpos",
}

// A backlog is what is known of a queue since it was last seen empty or paused.
type backlog struct {
	since   time.Time
	takers  scalers.Takers
	recent  takeRate
	sampled sample
}

// A sample is what the ends of a queue showed.
type sample struct {
	at, nextAt time.Time
	// marker is the newest job, or empty if it is too long. arrived counts the
	// jobs that had come by then, from the same start as taken.
	marker         string
	arrived, taken int
	// These are when the two jobs were enqueued, by their producers' clocks, or zero.
	newest, oldest time.Time
}

// readBacklogs looks closer at the queues that have jobs, in one round trip.
func (s *source) readBacklogs(ctx context.Context, queues []*queue) error {
	now, pipe := s.now(), s.link.Pipeline()
	pauses := map[*queue]*goredis.IntCmd{}
	var backlogged []*queue
	for _, q := range queues {
		if q.length > 0 {
			backlogged = append(backlogged, q)
		}
		if q.length > 0 || s.hasTimedJobs(q.name, now.Add(s.horizon)) {
			// sidekiq-limit_fetch pauses with a string. LLEN fails on one, which needs no right to GET.
			pauses[q] = pipe.LLen(ctx, s.key("limit_fetch:pause:"+q.name))
		}
	}
	samples := s.askSamples(ctx, pipe, backlogged, now)
	_, err := s.link.SendLarge(ctx, pipe, keepOrSummarizeJob)
	if err != nil && !errors.Is(err, redis.ErrAbandoned) {
		return err
	}

	for _, q := range queues {
		q.paused = pauses[q] != nil && redis.WrongType(pauses[q].Err())
	}
	for q, replies := range samples {
		if err != nil {
			q.backlog.sampled = sample{nextAt: now.Add(abandonedPause)}
			continue
		}
		s.takeSample(q, replies, len(backlogged), s.now())
	}
	return nil
}

// followBacklogs works out what the workers do about each queue's waiting jobs.
func (s *source) followBacklogs(queues []*queue, idx index) {
	now := s.now()
	for _, q := range queues {
		_, pausedByPro := idx.paused[q.name]
		q.paused = q.paused || pausedByPro
		if q.backlog == nil {
			continue
		}
		if q.paused {
			// Workers are right to leave these jobs alone.
			q.backlog.since = now
		}
		q.backlog.takers = s.countTakers(q, now)
	}
}

func (s *source) hasTimedJobs(queue string, until time.Time) bool {
	return slices.ContainsFunc(s.timed, func(set *timedSet) bool { return set.dueBy(queue, until) > 0 })
}

type sampleReplies struct {
	moved          *goredis.IntCmd // nil without a marker
	newest, oldest *goredis.StringCmd
}

func (s *source) askSamples(ctx context.Context, pipe goredis.Pipeliner, backlogged []*queue, now time.Time) map[*queue]sampleReplies {
	if now.Sub(s.refused.at) >= retryCommandAfter {
		s.refused = optionalCommands{}
	}
	if s.refused.lindex {
		return nil
	}
	// The backlogs that began first keep their places, so that each is followed throughout.
	slices.SortFunc(backlogged, func(a, b *queue) int {
		return cmp.Or(a.backlog.since.Compare(b.backlog.since), cmp.Compare(a.name, b.name))
	})
	samples := map[*queue]sampleReplies{}
	for i, q := range backlogged {
		last := &q.backlog.sampled
		if i >= maxSampledQueues {
			*last = sample{}
			continue
		}
		if now.Before(last.nextAt) {
			continue
		}
		var replies sampleReplies
		if last.marker != "" && !s.refused.lpos {
			replies.moved = pipe.LPos(ctx, q.key, last.marker, goredis.LPosArgs{MaxLen: maxMarkerMove})
		}
		replies.newest, replies.oldest = pipe.LIndex(ctx, q.key, 0), pipe.LIndex(ctx, q.key, -1)
		samples[q] = replies
	}
	return samples
}

func (s *source) takeSample(q *queue, replies sampleReplies, backlogs int, now time.Time) {
	if isRefusal(replies.newest.Err()) {
		s.refused.lindex, s.refused.at = true, now
	}
	if replies.moved != nil && isRefusal(replies.moved.Err()) {
		s.refused.lpos, s.refused.at = true, now
	}

	newest, oldest := parseQueuedJob(replies.newest.Val()), parseQueuedJob(replies.oldest.Val())
	last := q.backlog.sampled
	next := sample{at: now, newest: newest.enqueuedAt, oldest: oldest.enqueuedAt}
	// The marker is sent back, so the newest job travels twice.
	size := 2*newest.length + oldest.length
	next.nextAt = now.Add(time.Duration(size*min(backlogs, maxSampledQueues)) * (time.Second / sampleRate))
	if newest.whole {
		next.marker = replies.newest.Val()
	}

	next.arrived = q.taken + q.length
	if arrivals, known := last.arrivalsUntil(next, replies.moved, q.length); known {
		next.arrived = last.arrived + arrivals
		q.taken = max(q.taken, next.arrived-q.length)
	}
	next.taken = q.taken

	// A job that was not there before was enqueued since, which shows how far its producer's clock is off.
	enqueuedAfter := latest(last.at, q.emptyAt)
	isNew := !next.newest.IsZero() && !next.newest.Equal(last.newest) && !last.newest.IsZero()
	if justBegan := q.emptyAt.After(now.Add(-inTransit)) && !next.newest.IsZero(); isNew || justBegan {
		q.clockError = next.newest.Sub(earliest(latest(next.newest, enqueuedAfter), now))
	}
	q.backlog.sampled = next
}

// isRefusal reports whether Redis lacks a command, or does not allow it.
func isRefusal(err error) bool {
	return err != nil && !errors.Is(err, goredis.Nil) && !redis.WrongType(err)
}

// arrivalsUntil returns how many jobs were pushed between two samples. length is the queue's at the second.
func (last sample) arrivalsUntil(next sample, moved *goredis.IntCmd, length int) (arrivals int, known bool) {
	if moved != nil && moved.Err() == nil {
		return int(min(max(0, moved.Val()), maxMarkerMove)), true
	}
	// If all that waited have been taken, assume that jobs came as fast as those that wait now did.
	const enoughForARate = 5
	allTaken := !last.newest.IsZero() && next.oldest.After(last.newest)
	span, gap := next.newest.Sub(next.oldest), next.oldest.Sub(last.newest)
	if !allTaken {
		return 0, false
	}
	// Jobs that were pushed all at once say nothing of a rate.
	if length < enoughForARate || gap > 20*span {
		return length, true
	}
	unseen := float64(length-1)*gap.Seconds()/span.Seconds() - 1
	return length + int(max(0, unseen+0.5)), true
}

// oldest returns when the longest-waiting job was enqueued by our clock, or zero if unknown.
func (q *queue) oldest(now time.Time) time.Time {
	last := q.backlog.sampled
	if last.oldest.IsZero() || q.taken != last.taken {
		return time.Time{}
	}
	return earliest(latest(last.oldest.Add(-q.clockError), q.emptyAt), now)
}

// keepOrSummarizeJob leaves a job whole if it is short enough to be a marker.
func keepOrSummarizeJob(text io.Reader) []byte {
	start, _ := io.ReadAll(io.LimitReader(text, maxMarker+1))
	if len(start) <= maxMarker {
		return start
	}
	return summarizeJob(io.MultiReader(bytes.NewReader(start), text))
}

type queuedJob struct {
	enqueuedAt time.Time // zero if unknown
	length     int       // in Redis
	whole      bool      // it was not summarized
}

func parseQueuedJob(text string) queuedJob {
	var doc struct {
		EnqueuedAt json.Number `json:"enqueued_at"`
		Length     uint32      `json:"summarized_length"`
	}
	err := json.Unmarshal([]byte(text), &doc)
	j := queuedJob{length: cmp.Or(int(doc.Length), len(text)), whole: err == nil && doc.Length == 0}

	// It is in seconds before Sidekiq 8, and in milliseconds since. Neither is plausible as the other.
	const year2001, year2286 = 1e9, 1e10
	at, _ := doc.EnqueuedAt.Float64()
	if at > year2286 {
		at /= 1000
	}
	if at > year2001 && at < year2286 {
		j.enqueuedAt = time.UnixMicro(int64(at * 1e6))
	}
	return j
}
