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

// maxMatches is how many queues one Sidekiq trigger may select.
const maxMatches = 10_000

func TestCostOfRefusal(t *testing.T) {
	report := newCostReport(t, "cost-refusal")
	redis := testbed.StartRedis(t)
	sidekiq := testbed.Metadata{"source": "sidekiq", "url": redis.URL()}
	refused := func(what string, trigger *testbed.Trigger, want testbed.Condition) {
		start := time.Now()
		trigger.Stays(0, want)
		report.add(what, "refused after (ms)", msSince(start))
	}

	t.Run("metadata", func(t *testing.T) {
		b := startCapped(t)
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
		trigger := startCapped(t).Trigger(t, sidekiq, testbed.Metadata{"keyPrefix": "crowded", "queuePattern": ".*"})
		refused("a pattern that matches 10,001 queues", trigger, testbed.Fails(codes.InvalidArgument, "narrow"))
	})
	replies := oversizedReplies(t)
	for _, reply := range replies {
		t.Run(reply.what, func(t *testing.T) {
			b := startCapped(t)
			refused(reply.what, b.Trigger(t, reply.metadata), reply.want)
			report.add(reply.what, "peak memory (MiB)", peakMiB(t, b.Process))
		})
	}
	measureFullServers(t, report, replies)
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

// An oversizedReply is what a trigger's broker sends, and the refusal that it should get.
type oversizedReply struct {
	what     string
	metadata testbed.Metadata
	want     testbed.Condition
}

func oversizedReplies(t *testing.T) []oversizedReply {
	rows := strings.Repeat(`{"name":"orders","type":"classic","padding":"`+strings.Repeat("x", 1000)+`"},`, 100)
	management := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, err := fmt.Fprint(w, "[")
		for sent := 0; err == nil && sent < 1<<30; sent += len(rows) {
			_, err = fmt.Fprint(w, rows)
		}
	}))
	t.Cleanup(management.Close)
	redis := testbed.StartRedis(t)
	for i := range 256 {
		redis.Do(t, "sadd", "processes", fmt.Sprint(i, strings.Repeat("x", 1<<20)))
	}
	tooLarge := testbed.Fails(codes.Unavailable, "over the limit")
	return []oversizedReply{
		{"a reply of 1 GiB from RabbitMQ", testbed.Metadata{"source": "rabbitmq", "url": management.URL, "queues": "orders", "timeout": "1m"}, tooLarge},
		{"a reply of 256 MiB from Redis", testbed.Metadata{"source": "sidekiq", "url": redis.URL(), "timeout": "1m"}, tooLarge},
	}
}

func queueNames(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = queueName(i)
	}
	return names
}
