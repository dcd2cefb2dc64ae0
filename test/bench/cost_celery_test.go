//go:build bench

package bench

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/busyhold/busyhold/test/testbed"
)

const (
	celerySlots     = 4
	celeryHeartbeat = 2 * time.Second
)

func newCeleryOnRedisSite(t *testing.T) *site {
	server := testbed.StartRedis(t)
	startHeartbeats(t, func(node string, body []byte) error {
		return server.Client.Publish(t.Context(), "/0.celeryev/worker.heartbeat", redisEnvelope(node, body)).Err()
	})
	metadata := testbed.NewCeleryOnRedis(t, "5.6", server).Metadata()
	metadata["jobsPerPod"] = strconv.Itoa(celerySlots)
	return &site{
		metadata: metadata,
		push:     func(i int) { server.Do(t, "lpush", queueName(i), "{}") },
		trips:    redisTrips(t, server),
		peer:     func(i int) peerScaler { return kedaRedis(t, server.Addr, queueName(i)) },
		settle:   5 * celeryHeartbeat,
	}
}

func newCeleryOnRabbitSite(t *testing.T) *site {
	s, vhost := newRabbitQueues(t, "celery")
	s.metadata["jobsPerPod"] = strconv.Itoa(celerySlots)
	conn, err := amqp.Dial("amqp://guest:guest@" + vhost.Broker.AMQP + "/" + url.PathEscape(vhost.Name))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	channel, err := conn.Channel()
	must(t, err)
	must(t, channel.ExchangeDeclare("celeryev", "topic", true, false, false, false, nil))
	startHeartbeats(t, func(node string, body []byte) error {
		return channel.Publish("celeryev", "worker.heartbeat", false, false, amqp.Publishing{
			Headers: amqp.Table{"hostname": node}, ContentType: "application/json", ContentEncoding: "utf-8", Body: body,
		})
	})
	return s
}

// startHeartbeats has each pod's worker beat by itself, so that none share a write to the broker.
func startHeartbeats(t *testing.T, publish func(node string, body []byte) error) {
	beating, workers := newCrowd(t), *costAwake*podsPerWorkload
	for n := range workers {
		workload, pod := n/podsPerWorkload, n%podsPerWorkload
		node, active, processed := "celery@"+podName(workload, pod), 0, 0
		if isBusy(workload, pod) {
			active = celerySlots
		}
		beating.every(celeryHeartbeat, n, workers, func() {
			if activityOf(workload) == steadyJobs {
				processed++
			}
			beating.check(t, publish(node, celeryBeat(node, active, processed)))
		})
	}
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
