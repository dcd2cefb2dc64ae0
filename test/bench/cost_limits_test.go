//go:build bench

package bench

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/busyhold/busyhold/test/testbed"
)

// The limits of docs/limits.md that take the longest to reach, or to refuse.
const maxTriggers, maxStreams, maxBrokers, maxMatches = 20_000, 20_000, 2000, 10_000

func TestCostOfRefusal(t *testing.T) {
	report := newCostReport(t, "cost-refusal")
	redis := testbed.StartRedis(t)
	sidekiq := testbed.Metadata{"source": "sidekiq", "url": redis.URL()}
	refused := func(what string, trigger *testbed.Trigger, want testbed.Condition) {
		start := time.Now()
		trigger.Stays(0, want)
		report.add(what, "refused after (ms)", msSince(start))
	}
	// Polling seldom keeps a server that is full from crowding out the call that is timed.
	start := func(t *testing.T) *testbed.Busyhold { return testbed.StartBusyhold(t, "--poll-interval=5s") }

	t.Run("metadata", func(t *testing.T) {
		b := start(t)
		b.Trigger(t, sidekiq).Await(testbed.Idle)
		for _, c := range []struct {
			what, key, value string
			code             codes.Code
		}{
			{"a request of 2 MiB", "brokerCA", strings.Repeat("x", 2<<20), codes.ResourceExhausted},
			{"metadata of 900 KiB", "brokerCA", strings.Repeat("x", 900<<10), codes.InvalidArgument},
			{"1,001 names in queues", "queues", strings.Join(queueNames(1001), ","), codes.InvalidArgument},
			{"a pattern of 500,000 steps", "queuePattern", strings.Repeat("x{1000}", 500), codes.InvalidArgument},
		} {
			refused(c.what, b.Trigger(t, sidekiq, testbed.Metadata{c.key: c.value}), testbed.Fails(c.code))
		}
	})
	t.Run("matches", func(t *testing.T) {
		must(t, redis.Client.SAdd(t.Context(), "crowded:queues", queueNames(maxMatches+1)).Err())
		trigger := start(t).Trigger(t, sidekiq, testbed.Metadata{"keyPrefix": "crowded", "queuePattern": ".*"})
		refused("a pattern that matches 10,001 queues", trigger, testbed.Fails(codes.InvalidArgument, "narrow"))
	})
	t.Run("triggers", func(t *testing.T) {
		b := start(t)
		inBatches(t, maxTriggers, func(i int) error { return b.Trigger(t, sidekiq, testbed.Metadata{"queues": queueName(i)}).Read().Err })
		refused("trigger 20,001", b.Trigger(t, sidekiq), testbed.Fails(codes.ResourceExhausted, "triggers"))
		report.add("20,000 triggers without streams", "peak memory (MiB)", peakMiB(t, b.Process))
	})
	t.Run("brokers", func(t *testing.T) {
		b := start(t)
		inBatches(t, maxBrokers, func(i int) error {
			return b.Trigger(t, sidekiq, testbed.Metadata{"keyPrefix": fmt.Sprint(i)}).Read().Err
		})
		refused("broker 2,001", b.Trigger(t, sidekiq), testbed.Fails(codes.ResourceExhausted, "broker"))
		report.add("2,000 brokers", "peak memory (MiB)", peakMiB(t, b.Process))
	})
	t.Run("streams", func(t *testing.T) {
		b := start(t)
		redis.Do(t, "lpush", "queue:waiting", "{}")
		trigger := b.Trigger(t, sidekiq, testbed.Metadata{"queues": "waiting"})
		inBatches(t, maxStreams, func(int) error {
			stream, err := trigger.Client.StreamIsActive(t.Context(), trigger.Ref)
			if err == nil {
				_, err = stream.Recv()
			}
			return err
		})
		asked := time.Now()
		if err := trigger.Stream().AwaitEnd(); !testbed.Fails(codes.ResourceExhausted, "streams").Met(testbed.Reading{Err: err}) {
			t.Fatalf("one stream too many ended with: %v", err)
		}
		report.add("stream 20,001", "refused after (ms)", msSince(asked))
		report.add("20,000 streams", "peak memory (MiB)", peakMiB(t, b.Process))
	})
	t.Run("reply", func(t *testing.T) {
		rows := strings.Repeat(`{"name":"orders","type":"classic","padding":"`+strings.Repeat("x", 1000)+`"},`, 100)
		management := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, err := fmt.Fprint(w, "[")
			for sent := 0; err == nil && sent < 1<<30; sent += len(rows) {
				_, err = fmt.Fprint(w, rows)
			}
		}))
		t.Cleanup(management.Close)
		b := start(t)
		trigger := b.Trigger(t, testbed.Metadata{"source": "rabbitmq", "url": management.URL, "queues": "orders", "timeout": "1m"})
		refused("a reply of 1 GiB", trigger, testbed.Fails(codes.Unavailable, "64 MiB"))
		report.add("a reply of 1 GiB", "peak memory (MiB)", peakMiB(t, b.Process))
	})
	t.Run("Redis reply", func(t *testing.T) {
		server := testbed.StartRedis(t)
		for i := range 256 {
			server.Do(t, "sadd", "processes", fmt.Sprint(i, strings.Repeat("x", 1<<20)))
		}
		b := start(t)
		trigger := b.Trigger(t, testbed.Metadata{"source": "sidekiq", "url": server.URL()})
		refused("a reply of 256 MiB from Redis", trigger, testbed.Fails(codes.Unavailable, "128 MiB"))
		report.add("a reply of 256 MiB from Redis", "peak memory (MiB)", peakMiB(t, b.Process))
	})
	t.Run("files", func(t *testing.T) {
		huge := filepath.Join(t.TempDir(), "huge.yaml")
		must(t, os.WriteFile(huge, []byte(strings.Repeat("- a long list\n", 100<<20/14)), 0o600))
		for what, args := range map[string][]string{
			"a config file of 100 MiB": {"serve", "--config", huge},
			"a manifest of 100 MiB":    {"doctor", "-f", huge},
		} {
			cmd, asked := testbed.Command(t, args...), time.Now()
			if output, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(output), "MiB") {
				t.Fatalf("%s: %v: %s", what, err, output)
			}
			report.add(what, "refused after (ms)", msSince(asked))
		}
	})
}

func queueNames(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = queueName(i)
	}
	return names
}
