//go:build bench

package bench

import (
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/busyhold/busyhold/test/testbed"
)

// statisticsPeriod is how often RabbitMQ's queues and channels report.
const statisticsPeriod = 5 * time.Second

// newRabbitSite has a connection for each pod.
func newRabbitSite(t *testing.T) *site {
	s, vhost := newRabbitQueues(t, "rabbitmq")
	traffic := newCrowd(t)
	for i := range *costAwake {
		var consumers []*testbed.Consumer
		for pod := range podsPerWorkload {
			address := fmt.Sprintf("127.1.%d.%d", i, pod+1)
			consumers = append(consumers, vhost.Consume(queueName(i), testbed.ConsumerOptions{Name: podName(i, pod), Address: address}))
			if isBusy(i, pod) {
				vhost.Publish(queueName(i), 1) // which a consumer takes, and holds
			}
		}
		if activityOf(i) == steadyJobs {
			keepBacklog(traffic, vhost, queueName(i), consumers)
		}
	}
	t.Cleanup(traffic.stop) // before the consumers close
	return s
}

// newRabbitQueues returns a site that has a classic queue for each workload, and no workers yet.
func newRabbitQueues(t *testing.T, source string) (*site, *testbed.Vhost) {
	broker := testbed.StartRabbitMQ(t, "4.2")
	vhost := broker.NewVhost(t)
	for i := range *costWorkloads {
		vhost.Declare(queueName(i), "classic")
	}
	var trips atomic.Int64
	management, amqp := countTrips(t, broker.Management, &trips), countTrips(t, broker.AMQP, &trips)
	peerHost := fmt.Sprintf("http://%s:%s@%s", vhost.User, vhost.Password, management)
	peerClient := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: *costWorkloads}}
	t.Cleanup(peerClient.CloseIdleConnections)
	return &site{
		metadata: testbed.Metadata{
			"source": source, "url": fmt.Sprintf("amqp://guest:guest@%s/%s", amqp, url.PathEscape(vhost.Name)), "managementUrl": "http://" + management,
		},
		push:   func(i int) { vhost.Publish(queueName(i), 1) },
		trips:  func() float64 { return float64(trips.Load()) },
		peer:   func(i int) peerScaler { return kedaRabbitMQ(peerClient, peerHost, vhost.Name, queueName(i)) },
		settle: 4 * statisticsPeriod,
	}, vhost
}

// keepBacklog fills a queue. Then each second a job arrives, and the consumers take turns to finish one.
func keepBacklog(traffic *crowd, vhost *testbed.Vhost, queue string, consumers []*testbed.Consumer) {
	vhost.Publish(queue, backlog)
	turn := 0
	traffic.every(time.Second, 0, 1, func() {
		vhost.Publish(queue, 1)
		finish := consumers[turn%len(consumers)].Take()
		finish()
		turn++
	})
}
