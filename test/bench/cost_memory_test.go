//go:build bench

package bench

import (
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
	stream, err := trigger.Client.StreamIsActive(t.Context(), trigger.Ref)
	if err == nil {
		_, err = stream.Recv()
	}
	return err
}

func loadsOn(t *testing.T, redis *testbed.Redis) []load {
	redis.Do(t, "lpush", "queue:waiting", "{}") // so that each stream says something
	with := func(key, value string) testbed.Metadata {
		return testbed.Metadata{"source": "sidekiq", "url": redis.URL(), "timeout": "1m", key: value}
	}
	return []load{
		{what: "brokers", metadata: func(i int) testbed.Metadata { return with("keyPrefix", fmt.Sprint(i)) }},
		{what: `patterns like q1\pL{900}`, metadata: func(i int) testbed.Metadata { return with("queuePattern", fmt.Sprintf(`q%d\pL{900}`, i)) }},
		{what: "triggers of 400 KiB", metadata: func(int) testbed.Metadata { return with("queues", "a,"+strings.Repeat(" ", 400<<10)+"b") }},
		{what: "triggers of 1,000 queues", metadata: func(i int) testbed.Metadata {
			metadata := with("queues", strings.Join(queueNames(1000), fmt.Sprintf("-%d,", i)))
			metadata["keyPrefix"] = fmt.Sprint("many-", i/20) // one broker takes only so many queues
			return metadata
		}},
		{what: "triggers without streams", metadata: func(i int) testbed.Metadata { return with("queues", queueName(i)) }},
		{what: "triggers with streams", withStream: true, metadata: func(i int) testbed.Metadata { return with("queues", "waiting,"+queueName(i)) }},
	}
}

// measureFullServers fills the memory budget with each load, and then with all
// of them together while brokers send the given oversized replies.
func measureFullServers(t *testing.T, report *costReport, replies []oversizedReply) {
	const plenty = 20_001
	loads := loadsOn(t, testbed.StartRedis(t))
	for _, l := range loads {
		t.Run(l.what, func(t *testing.T) {
			b := startCapped(t)
			n := l.add(t, b, plenty)
			report.add(l.what, "admitted", float64(n))
			l.add(t, b, plenty) // whatever room the last, concurrent calls left
			start := time.Now()
			err := l.addOne(t, b, plenty)
			report.add(l.what, "refused after (ms)", msSince(start))
			if !full.Met(testbed.Reading{Err: err}) {
				t.Errorf("one more got: %v", err)
			}
			scrape(t, b)
			report.add(l.what, "peak memory (MiB)", peakMiB(t, b.Process))
		})
	}
	t.Run("together", func(t *testing.T) {
		b := startCapped(t)
		sound := b.Trigger(t, loads[0].metadata(0))
		sound.Await(testbed.Idle)
		var failing []*testbed.Trigger
		for _, reply := range replies {
			failing = append(failing, b.Trigger(t, reply.metadata))
			failing[len(failing)-1].Stays(0, reply.want)
		}
		for i, n := range []int{200, 200, 20, 20, 2000, plenty} {
			report.add("all together", loads[i].what, float64(loads[i].add(t, b, n)))
		}
		// Long enough for each of the failing brokers to be read twice more.
		for start := time.Now(); time.Since(start) < 12*time.Second; {
			scrape(t, b)
			sound.Stays(time.Second, testbed.Idle)
		}
		for i, trigger := range failing {
			trigger.Stays(0, replies[i].want)
		}
		report.add("all together", "peak memory (MiB)", peakMiB(t, b.Process))
	})
}

// scrape fetches the largest pages at once, as two Prometheus servers and a person might.
func scrape(t *testing.T, b *testbed.Busyhold) {
	var fetching sync.WaitGroup
	for _, path := range []string{"/metrics", "/metrics", "/status"} {
		fetching.Go(func() { b.Page(t, path) })
	}
	fetching.Wait()
}
