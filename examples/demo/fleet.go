package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	bootTime = 2 * time.Second
	// heartbeat is Sidekiq 6's. Between beats, Redis knows nothing of a job that was taken.
	heartbeat = 5 * time.Second
)

// A fleet is a set of worker pods that use Redis as Sidekiq does.
type fleet struct {
	redis   *redis.Client
	pods    []*pod
	waiting int
}

type pod struct {
	name            string
	readyAt, beatAt time.Time
	jobs            []time.Time // when each ends
}

func (f *fleet) push(ctx context.Context, batch []int) error {
	var jobs []any
	for _, seconds := range batch {
		jobs = append(jobs, fmt.Sprintf(`{"class":"ReportJob","queue":"default","args":[%d]}`, seconds))
	}
	f.waiting += len(jobs)
	return f.redis.LPush(ctx, "queue:default", jobs...).Err()
}

func (f *fleet) grow(replicas int, now time.Time) {
	for len(f.pods) < replicas {
		f.pods = append(f.pods, &pod{name: fmt.Sprint("worker-", len(f.pods)), readyAt: now.Add(bootTime)})
	}
}

func (f *fleet) running() (jobs int) {
	for _, p := range f.pods {
		jobs += len(p.jobs)
	}
	return jobs
}

// step has each pod report if it is time to, and take jobs for its free threads.
func (f *fleet) step(ctx context.Context, now time.Time) error {
	for _, p := range f.pods {
		if now.Before(p.readyAt) {
			continue
		}
		p.jobs = slices.DeleteFunc(p.jobs, now.After)
		if now.Sub(p.beatAt) >= heartbeat {
			if err := f.beat(ctx, p, now); err != nil {
				return err
			}
		}
		for len(p.jobs) < jobsPerPod && f.waiting > 0 {
			if err := f.take(ctx, p, now); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *fleet) take(ctx context.Context, p *pod, now time.Time) error {
	payload, err := f.redis.RPop(ctx, "queue:default").Bytes()
	if err != nil {
		return err
	}
	var job struct{ Args [1]int }
	if err := json.Unmarshal(payload, &job); err != nil {
		return err
	}
	f.waiting--
	p.jobs = append(p.jobs, now.Add(time.Duration(job.Args[0])*time.Second))
	return nil
}

func (f *fleet) beat(ctx context.Context, p *pod, now time.Time) error {
	p.beatAt = now
	identity := p.name + ":1:demo"
	info := fmt.Sprintf(`{"hostname":%q,"concurrency":%d,"queues":["default"]}`, p.name, jobsPerPod)
	tx := f.redis.TxPipeline()
	tx.SAdd(ctx, "processes", identity)
	tx.HSet(ctx, identity, "info", info, "busy", len(p.jobs), "beat", now.Unix(), "quiet", "false")
	_, err := tx.Exec(ctx)
	return err
}
