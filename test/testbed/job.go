package testbed

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// JobOptions describe a Sidekiq job.
type JobOptions struct {
	// Queue defaults to "default".
	Queue string
	// Takes is how long it runs. Without it, the job runs until [Job.Finish].
	Takes time.Duration
	// At schedules it for later.
	At time.Time
	// Fails makes it raise an error, so that Sidekiq retries it in an hour.
	Fails bool
}

// A Job is a pushed Sidekiq job or Celery task, known from the records that workers keep of it.
type Job struct {
	tb   testing.TB
	path string
}

// Push adds a job with the commands that Sidekiq's client sends.
func (s *Sidekiq) Push(options JobOptions) *Job {
	s.tb.Helper()
	id, queue := fmt.Sprintf("%024x", s.serial.Add(1)), cmp.Or(options.Queue, "default")
	job := &Job{tb: s.tb, path: filepath.Join(s.records, id)}
	now := float64(time.Now().UnixMilli())
	if s.Version < 8 {
		now /= 1000
	}
	payload, err := json.Marshal(map[string]any{
		"class": "TestJob", "args": []any{job.path, options.Takes.Seconds(), options.Fails},
		"queue": queue, "jid": id, "retry": true, "created_at": now, "enqueued_at": now,
	})
	must(s.tb, err)

	ctx, tx := s.tb.Context(), s.client().TxPipeline()
	if options.At.IsZero() {
		tx.SAdd(ctx, s.key("queues"), queue)
		tx.LPush(ctx, s.key("queue:"+queue), payload)
	} else {
		tx.ZAdd(ctx, s.key("schedule"), redis.Z{Score: float64(options.At.UnixMilli()) / 1000, Member: payload})
	}
	_, err = tx.Exec(ctx)
	must(s.tb, err)
	return job
}

// Recur has a worker with [WorkerOptions.Cron] load a recurring job when it starts, by writing sidekiq-cron's schedule file.
func (s *Sidekiq) Recur(schedule string, options JobOptions) *Job {
	s.tb.Helper()
	job := &Job{tb: s.tb, path: filepath.Join(s.records, "recurring")}
	text, err := json.Marshal(JSON{"recurring": JSON{
		"cron": schedule, "class": "TestJob", "queue": cmp.Or(options.Queue, "default"), "args": []any{job.path, options.Takes.Seconds(), options.Fails},
	}})
	must(s.tb, err)
	must(s.tb, os.MkdirAll(filepath.Join(s.records, "config"), 0o700))
	must(s.tb, os.WriteFile(filepath.Join(s.records, "config", "schedule.yml"), text, 0o600))
	return job
}

// Starts returns the host of each attempt so far.
func (j *Job) Starts() []string { return j.records("started") }

// Finished reports whether an attempt has run to its end.
func (j *Job) Finished() bool { return len(j.records("finished")) > 0 }

// AwaitStart waits until a worker has taken the job, and returns its host.
func (j *Job) AwaitStart() string {
	j.tb.Helper()
	return j.await("started")
}

// Finish lets the job end, and waits until it has.
func (j *Job) Finish() {
	j.tb.Helper()
	must(j.tb, os.WriteFile(j.path+".released", nil, 0o600))
	j.await("finished")
}

func (j *Job) await(event string) string {
	j.tb.Helper()
	Eventually(j.tb, Patience, "a job to have "+event, func() error {
		if len(j.records(event)) == 0 {
			return errors.New("no worker has recorded that")
		}
		return nil
	})
	return j.records(event)[0]
}

func (j *Job) records(event string) []string {
	text, err := os.ReadFile(j.path + "." + event)
	if !errors.Is(err, fs.ErrNotExist) {
		must(j.tb, err)
	}
	return strings.Fields(string(text))
}
