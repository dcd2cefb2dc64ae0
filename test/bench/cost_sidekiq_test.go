//go:build bench

package bench

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/busyhold/busyhold/test/testbed"
)

const (
	sidekiqThreads   = 10
	sidekiqHeartbeat = 10 * time.Second
)

func newSidekiqSite(t *testing.T) *site {
	server := testbed.StartRedis(t)
	fleet := &sidekiqFleet{workloads: *costWorkloads, awake: *costAwake}
	fleet.start(t, server.Client)
	return &site{
		metadata: testbed.Metadata{"source": "sidekiq", "url": server.URL(), "jobsPerPod": strconv.Itoa(sidekiqThreads)},
		push:     func(i int) { server.Do(t, "lpush", "queue:"+queueName(i), fleet.enqueued(i, 0)) },
		trips:    redisTrips(t, server),
		peer:     func(i int) peerScaler { return kedaRedis(t, server.Addr, "queue:"+queueName(i)) },
		settle:   2*sidekiqHeartbeat + 2*time.Second,
	}
}

// redisTrips counts each read from a socket, so a long pipeline counts as several round trips.
func redisTrips(t *testing.T, server *testbed.Redis) func() float64 {
	return func() float64 {
		return numberAfter(t, "total_reads_processed:", server.Client.Info(t.Context(), "stats").Val())
	}
}

// A sidekiqFleet writes what Sidekiq 7's processes would, one for each pod.
type sidekiqFleet struct {
	workloads, awake int
	started          time.Time
}

func (f *sidekiqFleet) start(t *testing.T, client *redis.Client) {
	f.started = time.Now()
	ctx, pipe := t.Context(), client.TxPipeline()
	for i := range f.workloads {
		pipe.SAdd(ctx, "queues", queueName(i))
	}
	pods := f.awake * podsPerWorkload
	for pod := range pods {
		f.beat(ctx, pipe, pod)
	}
	for i := range f.awake {
		if activityOf(i) == steadyJobs {
			for n := range backlog {
				pipe.LPush(ctx, "queue:"+queueName(i), f.enqueued(i, n))
			}
		}
	}
	_, err := pipe.Exec(ctx)
	must(t, err)

	// Each second has a tenth of the heartbeats, and a job that passes through each steady queue.
	running, second := newCrowd(t), 0
	running.every(time.Second, 0, 1, func() {
		second++
		for pod := second % 10; pod < pods; pod += 10 {
			f.beat(ctx, pipe, pod)
		}
		for i := range f.awake {
			if activityOf(i) == steadyJobs {
				pipe.LPush(ctx, "queue:"+queueName(i), f.enqueued(i, backlog+second))
				pipe.RPop(ctx, "queue:"+queueName(i))
			}
		}
		_, err := pipe.Exec(running.ctx)
		running.check(t, err)
	})
}

func (f *sidekiqFleet) beat(ctx context.Context, pipe redis.Pipeliner, n int) {
	workload, pod := n/podsPerWorkload, n%podsPerWorkload
	host, queue := podName(workload, pod), queueName(workload)
	identity := host + ":1:3f9a1c07be52"
	busy := 0
	if isBusy(workload, pod) {
		busy = sidekiqThreads
	}

	pipe.Unlink(ctx, identity+":work")
	for thread := range busy {
		pipe.HSet(ctx, identity+":work", fmt.Sprint("tid", thread),
			fmt.Sprintf(`{"queue":%q,"payload":%q,"run_at":%d}`, queue, f.job(workload, thread), f.started.Unix()))
	}
	pipe.SAdd(ctx, "processes", identity)
	pipe.HSet(ctx, identity, "busy", busy, "beat", float64(time.Now().UnixMicro())/1e6, "quiet", "false", "rtt_us", 120, "rss", 90_000,
		"info", fmt.Sprintf(`{"hostname":%q,"started_at":%d,"pid":1,"tag":"app","concurrency":%d,"queues":[%q],`+
			`"weights":[{%[4]q:0}],"labels":[],"identity":%q,"version":"7.3.10","embedded":false}`,
			host, f.started.Unix(), sidekiqThreads, queue, identity))
	pipe.Expire(ctx, identity, time.Minute)
}

func (f *sidekiqFleet) job(workload, id int) string {
	return fmt.Sprintf(`{"retry":true,"queue":%q,"args":[],"class":"ReportJob","jid":"%024x","created_at":%d}`,
		queueName(workload), id, f.started.Unix())
}

// enqueued is a job that enters its queue now.
func (f *sidekiqFleet) enqueued(workload, id int) string {
	return strings.TrimSuffix(f.job(workload, id), "}") + fmt.Sprintf(`,"enqueued_at":%.6f}`, float64(time.Now().UnixMicro())/1e6)
}
