//go:build bench

package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/busyhold/busyhold/test/testbed"
)

const chartMemoryLimit = 256 << 20

// startCapped runs busyhold in a new cgroup with the chart's memory limit, so
// that the kernel kills it if it takes more. That needs root.
func startCapped(t *testing.T) *testbed.Busyhold {
	parent, limitFile := "/sys/fs/cgroup", "memory.max"
	own, err := os.ReadFile("/proc/self/cgroup")
	must(t, err)
	if v1 := regexp.MustCompile(`:memory:(.*)`).FindSubmatch(own); v1 != nil {
		parent, limitFile = filepath.Join(parent, "memory", string(v1[1])), "memory.limit_in_bytes"
	}
	group := filepath.Join(parent, fmt.Sprint("busyhold-bench-", os.Getpid()))
	if err := os.Mkdir(group, 0o755); err != nil {
		t.Fatalf("capping memory takes a cgroup, so run this benchmark as root: %v", err)
	}
	t.Cleanup(func() { must(t, os.Remove(group)) })
	must(t, os.WriteFile(filepath.Join(group, limitFile), fmt.Append(nil, chartMemoryLimit), 0))

	// Polling seldom keeps a server that is full from crowding out the call that is timed.
	b := testbed.StartBusyhold(t, "--poll-interval=5s", fmt.Sprint("--memory-limit=", chartMemoryLimit))
	must(t, os.WriteFile(filepath.Join(group, "cgroup.procs"), fmt.Append(nil, b.PID()), 0))
	return b
}

// A load is one way to use up memory: the i-th of many triggers.
type load struct {
	what       string
	metadata   func(i int) testbed.Metadata
	withStream bool
}

var full = testbed.Fails(codes.ResourceExhausted, "limit")

// add asks about up to n triggers of the load, and returns how many were not refused.
func (l load) add(t *testing.T, b *testbed.Busyhold, n int) int {
	var added atomic.Int64
	var refused atomic.Bool
	inBatches(t, n, func(i int) error {
		if refused.Load() {
			return nil
		}
		err := l.addOne(t, b, i)
		if full.Met(testbed.Reading{Err: err}) {
			refused.Store(true)
			return nil
		}
		added.Add(1)
		return err
	})
	return int(added.Load())
}

func (l load) addOne(t *testing.T, b *testbed.Busyhold, i int) error {
	trigger := b.Trigger(t, l.metadata(i))
	if err := trigger.Read().Err; err != nil || !l.withStream {
		return err
	}
	ctx, giveUp := context.WithCancel(t.Context())
	defer time.AfterFunc(testbed.Patience, giveUp).Stop()
	stream, err := trigger.Client.StreamIsActive(ctx, trigger.Ref)
	if err == nil {
		_, err = stream.Recv()
	}
	return err
}

func loadsOn(t *testing.T, redis *testbed.Redis) []load {
	redis.Do(t, "lpush", "queue:waiting", "{}") // so that each stream says something
	redis.Do(t, "sadd", "queues", "waiting")
	with := func(key, value string) testbed.Metadata {
		return testbed.Metadata{"source": "sidekiq", "url": redis.URL(), "timeout": "1m", key: value}
	}
	return []load{
		{"brokers", func(i int) testbed.Metadata {
			metadata := with("queues", "waiting")
			metadata["keyPrefix"] = fmt.Sprint(i)
			return metadata
		}, false},
		{`patterns like q1\pL{900}`, func(i int) testbed.Metadata { return with("queuePattern", fmt.Sprintf(`waiting|q%d\pL{900}`, i)) }, true},
		{"triggers of 400 KiB", func(int) testbed.Metadata { return with("queues", "waiting,"+strings.Repeat(" ", 400<<10)+"b") }, true},
		{"triggers of 1,000 queues", func(i int) testbed.Metadata {
			metadata := with("queues", queueList(i, 1000))
			metadata["keyPrefix"] = fmt.Sprint("many-", i/5) // one broker takes only so many queues
			return metadata
		}, false},
		{"plain triggers", func(i int) testbed.Metadata { return with("queues", "waiting,"+queueName(i)) }, true},
	}
}

func queueList(workload, n int) string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint(queueName(workload), i)
	}
	return strings.Join(names, ",")
}

// TestCostOfRefusal fills a scaler with each load, and then with the most brokers and the most triggers together.
func TestCostOfRefusal(t *testing.T) {
	report, loads := newCostReport(t, "cost-refusal"), loadsOn(t, testbed.StartRedis(t))
	fill := func(what string, loads ...load) {
		t.Run(what, func(t *testing.T) {
			const plenty = 20_001
			b, last, admitted := startCapped(t), loads[len(loads)-1], 0
			first := b.Trigger(t, last.metadata(0))
			must(t, first.Read().Err)
			for _, l := range loads {
				admitted += l.add(t, b, plenty)
			}
			start := time.Now()
			if err := last.addOne(t, b, plenty); !full.Met(testbed.Reading{Err: err}) {
				t.Errorf("one more got: %v", err)
			}
			report.add(what, "refused after (ms)", msSince(start))
			report.add(what, "admitted", float64(1+admitted))
			for range 3 {
				scrape(t, b)
			}
			must(t, first.Read().Err)
			report.compare(what, "peak memory (MiB)", peakMiB(t, b.Process), "the limit", chartMemoryLimit>>20)
		})
	}
	for _, l := range loads {
		fill(l.what, l)
	}
	fill("brokers and plain triggers", loads[0], loads[len(loads)-1])
}

// scrape fetches the largest pages at once, as two Prometheus servers and a person might.
func scrape(t *testing.T, b *testbed.Busyhold) {
	var fetching sync.WaitGroup
	for _, path := range []string{"/metrics", "/metrics", "/status"} {
		fetching.Go(func() { b.Page(t, path) })
	}
	fetching.Wait()
}
