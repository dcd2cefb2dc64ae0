package sidekiq

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers/internal/redis"
)

const schedulerTimes, schedulerStates = "sidekiq-scheduler:next_times", "sidekiq-scheduler:states"

var (
	errNoHScan    = errors.New("sidekiq-scheduler's schedules cannot be read without the right +hscan")
	errRelative   = errors.New("sidekiq-scheduler counts every, interval and in from a process's start; use cron")
	errNoNextTime = errors.New("sidekiq-scheduler's next time for it is past or cannot be read")
)

// A schedulerEntry is what busyhold reads of one of sidekiq-scheduler's schedules.
type schedulerEntry struct {
	Queue   string          `json:"queue"`
	Cron    json.RawMessage `json:"cron"`
	At      json.RawMessage `json:"at"`
	Enabled bool            `json:"enabled"`
}

// readSchedulerJobs reads sidekiq-scheduler's jobs, and says how many bytes they took.
func (s *source) readSchedulerJobs(ctx context.Context) (jobs []recurringJob, received int, err error) {
	// LLEN fails on a hash, which shows that one exists without needing another right.
	pipe := s.link.Pipeline()
	times, schedules := pipe.LLen(ctx, s.key(schedulerTimes)), pipe.LLen(ctx, s.key("schedules"))
	if err := redis.Send(ctx, pipe); err != nil || !redis.WrongType(times.Err()) || !redis.WrongType(schedules.Err()) {
		return nil, 0, err
	}
	entries, received, err := s.scanSchedules(ctx)
	if redis.Refusal(err) {
		return []recurringJob{{err: errNoHScan}}, received, nil
	}
	if err != nil || len(entries) == 0 {
		return nil, received, err
	}

	names := slices.Sorted(maps.Keys(entries))
	timesReply, statesReply := pipe.HMGet(ctx, s.key(schedulerTimes), names...), pipe.HMGet(ctx, s.key(schedulerStates), names...)
	if err := redis.Send(ctx, pipe); err != nil {
		return nil, received, err
	}
	nextTimes, _, err := hashFields(timesReply)
	if err != nil {
		return nil, received, s.keyError(schedulerTimes, err)
	}
	states, _, _ := hashFields(statesReply) // without them, each schedule says whether it is enabled
	for i, name := range names {
		// What is malformed stays unknown. A switch in the web UI overrides the schedule's own.
		entry := schedulerEntry{Enabled: true}
		_ = json.Unmarshal([]byte(entries[name]), &entry)
		if states != nil {
			_ = json.Unmarshal([]byte(states[i]), &entry)
		}
		// No process has loaded a schedule that has no next time.
		if entry.Enabled && nextTimes[i] != "" {
			jobs = append(jobs, entry.job(name, nextTimes[i], s.now()))
		}
	}
	return jobs, received, nil
}

func (e schedulerEntry) job(name, nextTime string, now time.Time) recurringJob {
	job := recurringJob{name: name, queue: e.Queue}
	switch next, err := time.Parse(rubyTime, nextTime); {
	case e.Cron == nil && e.At == nil:
		job.err = errRelative
	case err != nil, now.Sub(next) > recurringSlack:
		job.err = errNoNextTime
	default:
		// It enqueues no run late.
		job.dueAt = next.Add(-recurringSlack)
	}
	return job
}

// scanSchedules returns the JSON of each schedule, by name.
func (s *source) scanSchedules(ctx context.Context) (entries map[string]string, received int, err error) {
	atOnce, err := s.link.JobsAtOnce(ctx)
	if err != nil {
		return nil, 0, err
	}
	entries, cursor := map[string]string{}, uint64(0)
	for start := s.now(); len(entries) <= maxRecurring && s.now().Sub(start) < largeReadsFor; {
		pipe := s.link.Pipeline()
		reply := pipe.HScan(ctx, s.key("schedules"), cursor, "", int64(atOnce))
		size, err := s.link.SendLarge(ctx, pipe, summarizeJob)
		received += size
		if redis.WrongType(reply.Err()) {
			return nil, received, nil // the key is another program's
		}
		if err := cmp.Or(err, reply.Err()); err != nil {
			return nil, received, err
		}
		var pairs []string
		pairs, cursor = reply.Val()
		for pair := range slices.Chunk(pairs, 2) {
			entries[pair[0]] = pair[len(pair)-1]
		}
		if cursor == 0 {
			return entries, received, nil
		}
	}
	return nil, received, redis.ErrAbandoned
}
