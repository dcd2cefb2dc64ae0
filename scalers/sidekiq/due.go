package sidekiq

import (
	"context"
	"encoding/json"
	"math"
	"sort"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// A job's queue is inside its JSON, so due jobs have to be fetched to be told
// apart. These bound what that costs the workers' Redis.
const (
	maxScanJobs  = 2000
	maxScanBytes = 4 << 20
	scanPage     = 256 << 10 // bytes aimed for in one reply
	scanRate     = 1 << 20   // bytes a second, on average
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

	scannedAt, notBefore time.Time
}

func (s *source) readTimed(ctx context.Context, idx index) error {
	now := s.now()
	for i, set := range s.timed {
		if !set.stale(idx.timed[i], now) {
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

func (t *timedSet) stale(count int, now time.Time) bool {
	if count == 0 {
		return t.count > 0
	}
	return !now.Before(t.notBefore) && (count != t.count || now.Sub(t.scannedAt) >= rescanAfter)
}

func (s *source) scan(ctx context.Context, name string, count int, until time.Time) (*timedSet, error) {
	set := &timedSet{name: name, times: map[string][]float64{}, count: count}
	size, page := 0, 8
	for set.scanned < min(count, maxScanJobs) && size < maxScanBytes {
		page = min(page, maxScanJobs-set.scanned)
		jobs, err := s.link.conn.ZRangeByScoreWithScores(ctx, s.key(name), &redis.ZRangeBy{
			Min: "-inf", Max: score(until), Offset: int64(set.scanned), Count: int64(page),
		}).Result()
		if err != nil {
			return nil, err
		}
		for _, job := range jobs {
			member, _ := job.Member.(string)
			size += len(member)
			set.scanned++
			set.last = job.Score
			if queue, ok := destination(member); ok {
				set.times[queue] = append(set.times[queue], job.Score)
			}
		}
		if len(jobs) < page {
			set.count = set.scanned
			break
		}
		page = max(1, scanPage*set.scanned/(size+1))
	}
	set.count = max(set.count, set.scanned)
	set.scannedAt = s.now()
	set.notBefore = set.scannedAt.Add(time.Duration(size) * time.Second / scanRate)
	return set, nil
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

// beyond estimates how many of the jobs past the scan's bound are due for a
// query that had seen of the scanned ones. Any of them may be, so never none.
func (t *timedSet) beyond(seen int, until time.Time) int {
	rest := t.count - t.scanned
	if rest == 0 || t.last > seconds(until) {
		return 0
	}
	return max(1, int(math.Round(float64(rest)*float64(seen)/float64(t.scanned))))
}

func seconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }

func score(t time.Time) string { return strconv.FormatFloat(seconds(t), 'f', 3, 64) }
