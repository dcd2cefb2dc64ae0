//go:build bench

package bench

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	keda "github.com/kedacore/keda/v2/pkg/scalers/externalscaler"

	"github.com/busyhold/busyhold/test/testbed"
)

var soakFor = flag.Duration("soak.for", 10*time.Minute, "how long triggers come and go")

const (
	visitEvery, resetEvery = 50 * time.Millisecond, 20 * time.Second
	// heapSlack is under 100 bytes for each visit of a full soak.
	heapSlack = 1 << 20
	// poolSlack allows for the idle connections that a poller keeps to RabbitMQ, and their goroutines.
	poolSlack = 24
)

// Two triggers stay throughout, so that their pollers live to show what they
// keep of the others, which come and go on those connections and on their own.
func TestSoakLeaksNothing(t *testing.T) {
	report := newCostReport(t, "soak")
	redis, rabbit := testbed.StartRedis(t), testbed.StartRabbitMQ(t, "4.2")
	(&sidekiqFleet{workloads: 200, awake: 5}).start(t, redis.Client)
	vhost := rabbit.NewVhost(t)
	vhost.Declare(queueName(0), "classic")
	vhost.Declare(queueName(1), "quorum")
	vhost.Publish(queueName(0), 1)

	toRedis, toAMQP, toHTTP := testbed.StartProxy(t, redis.Addr), testbed.StartProxy(t, rabbit.AMQP), testbed.StartProxy(t, rabbit.Management)
	proxies := []*testbed.Proxy{toRedis, toAMQP, toHTTP}
	sidekiq := testbed.Metadata{"source": "sidekiq", "url": "redis://" + toRedis.Addr, "queues": queueName(0)}
	rabbitmq := testbed.Metadata{
		"source": "rabbitmq", "url": vhost.URL(toAMQP.Addr),
		"managementUrl": "http://" + toHTTP.Addr, "vhost": vhost.Name, "queues": queueName(0), "missingQueue": "empty",
	}
	visitor := func(n int) []testbed.Metadata {
		switch unique := fmt.Sprint("visitor", n); {
		case n%100 == 0: // another timeout makes it another connection
			return []testbed.Metadata{rabbitmq, {"queues": queueName(1), "timeout": fmt.Sprint(5001+n/100, "ms")}}
		case n%20 == 1:
			return []testbed.Metadata{rabbitmq, {"queues": queueName(1) + "," + unique}}
		case n%20 == 2:
			return []testbed.Metadata{sidekiq, {"keyPrefix": unique}}
		case n%20 == 3:
			return []testbed.Metadata{sidekiq, {"queuePattern": unique + "|app0000.-.*"}}
		case n%20 == 4:
			return []testbed.Metadata{sidekiq, {"noSuchKey": unique}}
		default:
			return []testbed.Metadata{sidekiq, {"queues": queueName(n%7) + "," + unique}}
		}
	}

	b := testbed.StartBusyhold(t, "--forget-after=2s")
	// This opens the connection, and leaves no trigger behind.
	first := b.Trigger(t, sidekiq)
	_, err := first.Client.GetMetricSpec(t.Context(), first.Ref)
	must(t, err)
	empty := footprintOf(t, b)

	residents := newCrowd(t)
	var staying []*testbed.Trigger
	for _, metadata := range []testbed.Metadata{sidekiq, rabbitmq} {
		resident := b.Trigger(t, metadata)
		_, err := resident.Client.StreamIsActive(residents.ctx, resident.Ref)
		must(t, err)
		resident.Await(testbed.Active)
		staying = append(staying, resident)
	}
	fillHistories(t, b, sidekiq, len(staying))
	before := footprintOf(t, b)

	churn, visits, resets := newCrowd(t), 0, 0
	churn.every(visitEvery, 0, 1, func() {
		visits++
		trigger := b.Trigger(t, visitor(visits)...)
		churn.running.Go(func() { visit(churn.ctx, trigger) })
	})
	churn.every(resetEvery, 1, 1, func() {
		proxies[resets%len(proxies)].Reset()
		resets++
	})
	time.Sleep(*soakFor)
	churn.stop()
	for _, resident := range staying {
		resident.Await(testbed.Active)
	}

	// A source remembers a query for a minute.
	var after, end footprint
	testbed.Eventually(t, 3*time.Minute, "the visitors to be forgotten", func() error {
		after = footprintOf(t, b)
		return after.within(footprint{before.goroutines + poolSlack, before.files + poolSlack, before.heap + heapSlack})
	})
	residents.stop()
	connections := 0
	testbed.Eventually(t, testbed.Patience, "everything to be let go", func() error {
		connections = 0
		for _, proxy := range proxies {
			open, ever := proxy.Connections()
			if connections += ever; open > 0 {
				return fmt.Errorf("%d connections to a broker are open", open)
			}
		}
		end = footprintOf(t, b)
		return end.within(footprint{empty.goroutines, empty.files, before.heap + heapSlack})
	})

	scenario := fmt.Sprint("soak of ", *soakFor)
	report.add(scenario, "triggers that came and went", float64(visits))
	report.add(scenario, "connections to the brokers", float64(connections))
	report.compare(scenario, "live heap (MiB)", after.heap/(1<<20), "before", before.heap/(1<<20))
	report.compare(scenario, "goroutines", end.goroutines, "before", empty.goroutines)
	report.compare(scenario, "open files", end.files, "before", empty.files)
}

// fillHistories has more workloads come and go than busyhold keeps the history
// of, so that any later growth is a leak. They share the query of one that stays.
func fillHistories(t *testing.T, b *testbed.Busyhold, metadata testbed.Metadata, staying int) {
	const kept, batch = 1000, 100
	count := func(path string) int { return strings.Count(b.Page(t, path), `"namespace":`) }
	for range kept/batch + 2 {
		for range batch {
			trigger := b.Trigger(t, metadata)
			_, err := trigger.Client.IsActive(t.Context(), trigger.Ref)
			must(t, err)
		}
		testbed.Eventually(t, testbed.Patience, "a batch to be forgotten", func() error {
			if triggers := count("/status"); triggers != staying {
				return fmt.Errorf("there are %d triggers", triggers)
			}
			return nil
		})
	}
	if histories := count("/history"); histories != kept+staying {
		t.Fatalf("busyhold keeps %d histories, want %d", histories, kept+staying)
	}
}

// visit asks about a trigger for a moment. Errors are part of the soak, and so
// are calls that their caller gives up on.
func visit(ctx context.Context, t *testbed.Trigger) {
	ctx, cancel := context.WithTimeout(ctx, rand.N(2*time.Second))
	defer cancel()
	stream, err := t.Client.StreamIsActive(ctx, t.Ref)
	_, _ = t.Client.GetMetrics(ctx, &keda.GetMetricsRequest{ScaledObjectRef: t.Ref})
	for err == nil {
		_, err = stream.Recv()
	}
}

type footprint struct{ goroutines, files, heap float64 }

func (f footprint) within(limit footprint) error {
	if f.goroutines > limit.goroutines || f.files > limit.files || f.heap > limit.heap {
		return fmt.Errorf("%+v is more than %+v", f, limit)
	}
	return nil
}

// footprintOf takes the least of each figure over three garbage collections, which its scrapes bring on.
func footprintOf(t *testing.T, b *testbed.Busyhold) footprint {
	var least footprint
	for first := -1.0; ; time.Sleep(20 * time.Millisecond) {
		text := uncompressedMetrics(t, b)
		f := footprint{
			numberAfter(t, "go_goroutines ", text), numberAfter(t, "process_open_fds ", text),
			numberAfter(t, "go_memstats_heap_alloc_bytes ", text),
		}
		collections := numberAfter(t, "go_gc_duration_seconds_count ", text)
		if first < 0 {
			first, least = collections, f
		}
		least = footprint{min(least.goroutines, f.goroutines), min(least.files, f.files), min(least.heap, f.heap)}
		if collections >= first+3 {
			return least
		}
	}
}

// uncompressedMetrics keeps gzip out of the heap that it measures: the server pools writers of 0.8 MB each.
func uncompressedMetrics(t *testing.T, b *testbed.Busyhold) string {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+b.HTTP+"/metrics", nil)
	must(t, err)
	request.Header.Set("Accept-Encoding", "identity")
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return string(text)
}
