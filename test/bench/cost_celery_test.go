//go:build bench

package bench

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/test/testbed"
)

const (
	celeryWorkers   = 1000
	celerySlots     = 4
	celeryHeartbeat = 2 * time.Second
	celeryWorkloads = celeryWorkers / podsPerWorkload
)

func TestCostOfCelery(t *testing.T) {
	report := newCostReport(t, "cost-celery")
	t.Run("redis", func(t *testing.T) {
		server := testbed.StartRedis(t)
		measureHeartbeats(t, report, "Redis", testbed.NewCeleryOnRedis(t, "5.6", server).Metadata(), func(node string, body []byte) error {
			return server.Client.Publish(t.Context(), "/0.celeryev/worker.heartbeat", redisEnvelope(node, body)).Err()
		})
	})
	t.Run("rabbitmq", func(t *testing.T) {
		vhost := testbed.StartRabbitMQ(t, "4.2").NewVhost(t)
		for i := range celeryWorkloads {
			vhost.Declare(queueName(i), "classic")
		}
		conn, err := amqp.Dial("amqp://guest:guest@" + vhost.Broker.AMQP + "/" + url.PathEscape(vhost.Name))
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		channel, err := conn.Channel()
		must(t, err)
		must(t, channel.ExchangeDeclare("celeryev", "topic", true, false, false, false, nil))

		measureHeartbeats(t, report, "RabbitMQ", testbed.NewCeleryOnRabbitMQ(t, "5.6", vhost).Metadata(), func(node string, body []byte) error {
			return channel.Publish("celeryev", "worker.heartbeat", false, false, amqp.Publishing{
				Headers: amqp.Table{"hostname": node}, ContentType: "application/json", ContentEncoding: "utf-8", Body: body,
			})
		})
	})
}

// measureHeartbeats has each worker beat by itself, so that none share a write to the broker.
func measureHeartbeats(t *testing.T, report *costReport, broker string, base testbed.Metadata, publish func(node string, body []byte) error) {
	metadata := func(workload int) testbed.Metadata {
		m := testbed.Metadata{"scalerAddress": "busyhold.keda:9090", "queues": queueName(workload), "jobsPerPod": strconv.Itoa(celerySlots)}
		maps.Copy(m, base)
		return m
	}
	beating := newCrowd(t)
	defer beating.stop()
	for n := range celeryWorkers {
		node, beats := "celery@"+podName(n/podsPerWorkload, n%podsPerWorkload), 0
		beating.every(celeryHeartbeat, n, celeryWorkers, func() {
			beats++
			// Every other worker is full, and starts a task between any two beats.
			beating.check(t, publish(node, celeryBeat(node, n%2*celerySlots, n%2*beats)))
		})
	}

	t.Run("one trigger", func(t *testing.T) {
		report.addCost("1,000 workers on "+broker+", one trigger", costOfListening(t, 1, metadata), "", cost{})
	})
	t.Run("kubernetes", func(t *testing.T) {
		api := startAPIServer(t)
		inBatches(t, celeryWorkloads, func(i int) error { return api.addWorkload(i, true, metadata(i)) })
		c := costOfListening(t, celeryWorkloads, metadata, "--kubeconfig", api.kubeconfig)
		report.addCost("1,000 workers on "+broker+", 250 ScaledObjects", c, "", cost{})
	})
}

// costOfListening asks about the workloads as KEDA would, and requires them to account for every running task.
func costOfListening(t *testing.T, workloads int, metadata func(int) testbed.Metadata, flags ...string) cost {
	b, asking := testbed.StartBusyhold(t, flags...), newCrowd(t)
	defer asking.stop()
	for i := range workloads {
		trigger := b.Trigger(t, metadata(i))
		trigger.Ref.Name = workloadName(i)
		trigger.Stream()
		trigger.Await(testbed.Active)
		asking.every(kedaPoll, i, workloads, func() { asking.check(t, trigger.Read().Err) })
		asking.every(hpaPoll, i, workloads, func() { asking.check(t, trigger.Read().Err) })
	}
	time.Sleep(kedaPoll) // for the marks and events of the start

	c := cost{counters: perSecond(*costWindow, func() counters { return counters{scalerCPU: cpuSeconds(t, b.Process)} })}
	c.memory, c.mapped = peakMiB(t, b.Process), statusMiB(t, b.Process, "RssFile:")

	var report status.Report
	must(t, json.Unmarshal([]byte(b.Page(t, "/status")), &report))
	running := 0
	for _, trigger := range report.Triggers {
		running += trigger.Running
	}
	if want := celeryWorkers / 2 * celerySlots; running != want {
		t.Errorf("busyhold sees %d running tasks, want %d", running, want)
	}
	return c
}

// celeryBeat is what Celery 5.6 was seen to send.
func celeryBeat(node string, active, processed int) []byte {
	return fmt.Appendf(nil, `{"hostname": %q, "utcoffset": 0, "pid": 1, "clock": 4182, "freq": 2.0, "active": %d, "processed": %d, `+
		`"loadavg": [0.95, 1.71, 1.87], "sw_ident": "py-celery", "sw_ver": "5.6.3", "sw_sys": "Linux", "timestamp": %.6f, "type": "worker-heartbeat"}`,
		node, active, processed, float64(time.Now().UnixMicro())/1e6)
}

func redisEnvelope(node string, body []byte) string {
	return fmt.Sprintf(`{"body": %q, "content-encoding": "utf-8", "content-type": "application/json", "headers": {"hostname": %q}, `+
		`"properties": {"delivery_mode": 1, "delivery_info": {"exchange": "celeryev", "routing_key": "worker.heartbeat"}, `+
		`"priority": 0, "body_encoding": "base64", "delivery_tag": "35ecb383-0f79-49e3-ab3d-3003d9926028"}}`,
		base64.StdEncoding.EncodeToString(body), node)
}
