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

func TestCostOfSidekiq(t *testing.T) {
	report := newCostReport(t, "cost-sidekiq")
	var plain cost
	t.Run("plain", func(t *testing.T) {
		s, server := newSidekiqSite(t, sidekiqFleet{workloads: 1000})
		plain = s.underBusyhold(t)
		peer := s.underKEDA(t, func(i int) peerScaler { return kedaRedis(t, server.Addr, "queue:"+queueName(i)) })
		report.addCost("1,000 triggers", plain, "KEDA", peer)
	})
	t.Run("maxWait", func(t *testing.T) {
		s, server := newSidekiqSite(t, sidekiqFleet{workloads: 1000, backlog: backlog})
		s.metadata = withMaxWait(s.metadata)
		c := s.underBusyhold(t)
		peer := s.underKEDA(t, func(i int) peerScaler { return kedaRedis(t, server.Addr, "queue:"+queueName(i)) })
		report.addCost("1,000 triggers with maxWait", c, "KEDA", peer)
	})
	t.Run("tenfold", func(t *testing.T) {
		s, _ := newSidekiqSite(t, sidekiqFleet{workloads: 10_000})
		report.addCost("10,000 triggers", s.underBusyhold(t), "plain", plain)
	})
	t.Run("scheduled", func(t *testing.T) {
		s, _ := newSidekiqSite(t, sidekiqFleet{workloads: 1000, due: 1_000_000})
		report.addCost("a million jobs due", s.underBusyhold(t), "plain", plain)
	})
	t.Run("arguments", func(t *testing.T) {
		s, _ := newSidekiqSite(t, sidekiqFleet{workloads: 1000, due: 500, argumentBytes: 100_000})
		c := s.underBusyhold(t)
		c.roundTrips, c.brokerCPU = 0, 0 // lost among the workers' own 6 MB a second
		report.addCost("100 KB arguments", c, "plain", plain)
	})
	t.Run("patterns", func(t *testing.T) {
		s, server := newSidekiqSite(t, sidekiqFleet{workloads: 1000})
		s.metadata = func(i int) testbed.Metadata {
			return testbed.Metadata{"source": "sidekiq", "url": server.URL(), "queuePattern": workloadName(i) + "-.*"}
		}
		report.addCost("1,000 patterns", s.underBusyhold(t), "plain", plain)
	})
}

// A sidekiqFleet writes what Sidekiq 7's processes would, one for each pod.
type sidekiqFleet struct {
	workloads int
	// due jobs wait in the schedule for the busy workloads.
	due           int
	argumentBytes int
	// backlog is how many jobs wait for each workload that is full.
	backlog int
	// still leaves out the steady traffic, so that only heartbeats move.
	still bool

	started time.Time
}

const (
	sidekiqThreads   = 10
	sidekiqHeartbeat = 10 * time.Second
)

func newSidekiqSite(t *testing.T, f sidekiqFleet) (*site, *testbed.Redis) {
	server := testbed.StartRedis(t)
	f.start(t, server.Client)
	s := &site{
		workloads: f.workloads,
		settle:    2*sidekiqHeartbeat + 2*time.Second,
		metadata: func(i int) testbed.Metadata {
			return testbed.Metadata{
				"scalerAddress": "busyhold.keda:9090", "source": "sidekiq", "url": server.URL(),
				"queues": queueName(i), "jobsPerPod": strconv.Itoa(sidekiqThreads),
			}
		},
		// Redis counts each read from a socket, so a long pipeline counts as several round trips.
		read: func() counters {
			stats := server.Client.Info(t.Context(), "stats").Val()
			return counters{brokerCPU: cpuSeconds(t, server.Process), roundTrips: numberAfter(t, "total_reads_processed:", stats)}
		},
	}
	// When more is due than busyhold reads, every workload is awake already.
	if !f.still && f.due == 0 {
		s.push = func(i int) { server.Do(t, "lpush", "queue:"+queueName(i), f.job(i, 0)) }
	}
	s.idle = perSecond(sidekiqHeartbeat/5, s.read)
	return s, server
}

func (f *sidekiqFleet) start(t *testing.T, client *redis.Client) {
	f.started = time.Now()
	ctx, pipe := t.Context(), client.TxPipeline()
	flush := func() {
		_, err := pipe.Exec(ctx)
		must(t, err)
	}
	for i := range f.workloads {
		pipe.SAdd(ctx, "queues", queueName(i))
	}
	pods := awake(f.workloads) * podsPerWorkload
	for pod := range pods {
		f.beat(ctx, pipe, pod)
	}
	for i := range awake(f.workloads) {
		if activityOf(i) == steadyJobs {
			for n := range f.backlog {
				pipe.LPush(ctx, "queue:"+queueName(i), f.enqueued(i, n))
			}
		}
	}
	flush()
	var batch []redis.Z
	for n := range f.due {
		batch = append(batch, redis.Z{Score: float64(f.started.Unix()) - float64(n)/1000, Member: f.job(n%4, n)})
		if len(batch) == 1000 || n == f.due-1 {
			pipe.ZAdd(ctx, "schedule", batch...)
			flush()
			batch = nil
		}
	}

	// Each second has a tenth of the heartbeats, and a job that passes through each steady queue.
	running, second := newCrowd(t), 0
	running.every(time.Second, 0, 1, func() {
		second++
		for pod := second % 10; pod < pods; pod += 10 {
			f.beat(ctx, pipe, pod)
		}
		for i := range awake(f.workloads) {
			if activityOf(i) == steadyJobs && !f.still {
				pipe.LPush(ctx, "queue:"+queueName(i), f.enqueued(i, f.backlog+second))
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
	return fmt.Sprintf(`{"retry":true,"queue":%q,"args":["%s"],"class":"ReportJob","jid":"%024x","created_at":%d}`,
		queueName(workload), strings.Repeat("x", f.argumentBytes), id, f.started.Unix())
}

// enqueued is a job that enters its queue now.
func (f *sidekiqFleet) enqueued(workload, id int) string {
	return strings.TrimSuffix(f.job(workload, id), "}") + fmt.Sprintf(`,"enqueued_at":%.6f}`, float64(time.Now().UnixMicro())/1e6)
}
