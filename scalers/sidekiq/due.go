package sidekiq

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"sort"
	"strconv"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/busyhold/busyhold/internal/transport/redis"
)

// A job's queue is inside its JSON, so due jobs have to be fetched to be told
// apart. These bound what that costs the workers' Redis.
const (
	maxScanJobs   = 2000
	maxScanBytes  = 4 << 20
	firstScanPage = 8         // jobs, before their size is known
	scanPage      = 256 << 10 // bytes aimed for in one reply
	scanRate      = 1 << 20   // bytes a second, on average
	// rescanAfter catches one job replacing another, which leaves the count alone.
	rescanAfter = 2 * time.Second
)

// A timedSet is what was last read of the head of `schedule` or `retry`.
type timedSet struct {
	name string

	times   map[string][]float64 // by queue, ascending, in Unix seconds
	scanned int
	last    float64 // the time of the last job scanned
	count   int     // jobs within the horizon, scanned or not

	scannedAt  time.Time
	nextScanAt time.Time // the earliest that scanRate allows
}

// readTimed scans the timed sets again where they have changed.
func (s *source) readTimed(ctx context.Context, idx index) error {
	now := s.now()
	for i, set := range s.timed {
		if !set.needsScan(idx.timed[i], now) {
			continue
		}
		fresh, err := s.scan(ctx, set.name, idx.timed[i], idx.until)
		if err != nil {
			return s.keyError(set.name, err)
		}
		// Sidekiq removes a job from the set before it pushes it to its queue.
		for name := range set.times {
			if q := s.queues[name]; q != nil && fresh.due(name, now) < set.due(name, now) {
				q.leftAt = now
			}
		}
		s.timed[i] = fresh
	}
	return nil
}

// needsScan takes the number of jobs that the set now has within the horizon.
func (t *timedSet) needsScan(count int, now time.Time) bool {
	if count == 0 {
		return t.count > 0
	}
	if now.Before(t.nextScanAt) {
		return false
	}
	return count != t.count || now.Sub(t.scannedAt) >= rescanAfter
}

func (s *source) scan(ctx context.Context, name string, count int, until time.Time) (*timedSet, error) {
	set := &timedSet{name: name, times: map[string][]float64{}, count: count}
	start, size, page := s.now(), 0, firstScanPage
	for set.scanned < min(count, maxScanJobs) {
		if size >= maxScanBytes || s.now().Sub(start) > largeReadsFor {
			break
		}
		page = min(page, maxScanJobs-set.scanned)
		jobs, received, err := s.readPage(ctx, set, page, until)
		size += received
		if errors.Is(err, redis.ErrAbandoned) {
			break
		}
		if err != nil {
			return nil, err
		}
		set.add(jobs)
		if len(jobs) < page {
			set.count = set.scanned
			break
		}
		page = max(1, scanPage*set.scanned/(size+1))
	}
	set.count = max(set.count, set.scanned)
	set.scannedAt = s.now()
	set.nextScanAt = set.scannedAt.Add(time.Duration(size) * time.Second / scanRate)
	return set, nil
}

// readPage returns up to n more jobs of the set, and how many bytes they took.
func (s *source) readPage(ctx context.Context, set *timedSet, n int, until time.Time) ([]goredis.Z, int, error) {
	pipe := s.link.Pipeline()
	page := pipe.ZRangeByScoreWithScores(ctx, s.key(set.name), &goredis.ZRangeBy{
		Min: "-inf", Max: score(until), Offset: int64(set.scanned), Count: int64(n),
	})
	received, err := s.link.SendLarge(ctx, pipe, summarizeJob)
	if err == nil && len(page.Val()) > n {
		err = fmt.Errorf("%w: %d jobs in place of %d", redis.ErrBadReply, len(page.Val()), n)
	}
	return page.Val(), received, cmp.Or(err, page.Err())
}

func (t *timedSet) add(jobs []goredis.Z) {
	for _, job := range jobs {
		t.scanned++
		t.last = job.Score
		member, _ := job.Member.(string)
		if queue, ok := destination(member); ok {
			t.times[queue] = append(t.times[queue], job.Score)
		}
	}
}

// destination returns the queue of a scheduled job. A member that is not a job
// has none: no worker could run it.
func destination(member string) (string, bool) {
	job := struct {
		Queue string `json:"queue"`
	}{Queue: "default"}
	err := json.Unmarshal([]byte(member), &job)
	return job.Queue, err == nil
}

// due counts the scanned jobs of a queue whose time is at most until.
func (t *timedSet) due(queue string, until time.Time) int {
	times, limit := t.times[queue], seconds(until)
	return sort.Search(len(times), func(i int) bool { return times[i] > limit })
}

// estimateUnscanned estimates a query's share of the due jobs that were not
// scanned, from how many of the scanned ones were its own. Any of them may be,
// so the estimate is at least 1.
func (t *timedSet) estimateUnscanned(seen int, until time.Time) int {
	rest := t.count - t.scanned
	if rest == 0 || t.last > seconds(until) {
		return 0
	}
	return max(1, int(math.Round(float64(rest)*float64(seen)/float64(max(1, t.scanned)))))
}

func seconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }

func score(t time.Time) string { return strconv.FormatFloat(seconds(t), 'f', 3, 64) }
