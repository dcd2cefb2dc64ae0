//go:build bench

package bench

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/busyhold/busyhold/test/testbed"
)

// statisticsPeriod is how often RabbitMQ's queues and channels report.
const statisticsPeriod = 5 * time.Second

func TestCostOfRabbitMQ(t *testing.T) {
	report := newCostReport(t, "cost-rabbitmq")
	t.Run("4.2", func(t *testing.T) {
		s := newRabbitSite(t, "4.2")
		s.grow(t, 1000)
		t.Run("alone", func(t *testing.T) {
			report.addCost("one trigger, 1,000 queues, 4.2", s.alone().underBusyhold(t), "", cost{})
		})
		var plain cost
		t.Run("plain", func(t *testing.T) {
			plain = s.underBusyhold(t)
			report.addCost("1,000 triggers", plain, "KEDA", s.underKEDAOverHTTP(t))
		})
		t.Run("tenfold", func(t *testing.T) {
			s.grow(t, 10_000)
			report.addCost("10,000 triggers", s.underBusyhold(t), "plain", plain)
		})
	})
	t.Run("maxWait", func(t *testing.T) {
		s := newRabbitSite(t, "4.2")
		s.metadata, s.settle = withMaxWait(s.metadata), 4*statisticsPeriod
		s.traffic = newCrowd(t)
		defer s.traffic.stop()
		s.grow(t, 1000)
		c := s.underBusyhold(t)
		report.addCost("1,000 triggers with maxWait", c, "KEDA", s.underKEDAOverHTTP(t))
	})
	// The dearest case: each of KEDA's polls lets a pod go, on counts that only the list can confirm.
	t.Run("idle quorum", func(t *testing.T) {
		s := newRabbitSite(t, "4.2")
		s.vhost.Declare("idle", "quorum")
		s.vhost.Consume("idle", testbed.ConsumerOptions{Name: "idle"})
		s.grow(t, 1000)
		one := s.alone()
		one.metadata = func(int) testbed.Metadata {
			metadata := s.metadata(0)
			metadata["queues"] = "idle"
			return metadata
		}
		report.addCost("one trigger on an idle quorum queue, 4.2", one.underBusyhold(t), "", cost{})
	})
	t.Run("3.10", func(t *testing.T) {
		s := newRabbitSite(t, "3.10")
		s.grow(t, 1000)
		report.addCost("one trigger, 1,000 queues, 3.10", s.alone().underBusyhold(t), "", cost{})
	})
}

// A rabbitSite has classic queues, and a connection for each pod.
type rabbitSite struct {
	site
	vhost      *testbed.Vhost
	management string
	// traffic, if set, keeps a backlog moving for each workload that is full.
	traffic *crowd
}

func newRabbitSite(t *testing.T, version string) *rabbitSite {
	broker := testbed.StartRabbitMQ(t, version)
	var trips atomic.Int64
	s := &rabbitSite{vhost: broker.NewVhost(t), management: countTrips(t, broker.Management, &trips)}
	amqp := countTrips(t, broker.AMQP, &trips)
	s.site = site{
		settle: statisticsPeriod,
		metadata: func(i int) testbed.Metadata {
			return testbed.Metadata{
				"scalerAddress": "busyhold.keda:9090", "source": "rabbitmq", "queues": queueName(i),
				"url":           fmt.Sprintf("amqp://%s:%s@%s", s.vhost.User, s.vhost.Password, amqp),
				"managementUrl": "http://" + s.management, "vhost": s.vhost.Name,
			}
		},
		push: func(i int) { s.vhost.Publish(queueName(i), 1) },
		read: func() counters {
			return counters{brokerCPU: cpuSeconds(t, broker.Process), roundTrips: float64(trips.Load())}
		},
	}
	return s
}

// grow adds queues and their consumers, and measures what the broker then does by itself.
func (s *rabbitSite) grow(t *testing.T, workloads int) {
	for i := s.workloads; i < workloads; i++ {
		s.vhost.Declare(queueName(i), "classic")
	}
	for i := awake(s.workloads); i < awake(workloads); i++ {
		var consumers []*testbed.Consumer
		for pod := range podsPerWorkload {
			address := fmt.Sprintf("127.1.%d.%d", i, pod+1)
			consumers = append(consumers, s.vhost.Consume(queueName(i), testbed.ConsumerOptions{Name: podName(i, pod), Address: address}))
			if isBusy(i, pod) {
				s.vhost.Publish(queueName(i), 1) // which a consumer takes, and holds
			}
		}
		if s.traffic != nil && activityOf(i) == steadyJobs {
			s.keepBacklog(queueName(i), consumers)
		}
	}
	s.workloads, s.woken = workloads, 0
	time.Sleep(2 * statisticsPeriod) // for the new queues to report and hibernate
	s.idle = perSecond(*costWindow, s.read)
	t.Logf("with %d queues, the broker takes %.1f%% of a core by itself", workloads, 100*s.idle.brokerCPU)
}

// keepBacklog fills a queue. Then each second a job arrives, and the consumers take turns to finish one.
func (s *rabbitSite) keepBacklog(queue string, consumers []*testbed.Consumer) {
	s.vhost.Publish(queue, backlog)
	turn := 0
	s.traffic.every(time.Second, 0, 1, func() {
		s.vhost.Publish(queue, 1)
		finish := consumers[turn%len(consumers)].Take()
		finish()
		turn++
	})
}

func (s *rabbitSite) underKEDAOverHTTP(t *testing.T) cost {
	transport := &http.Transport{MaxIdleConnsPerHost: s.workloads}
	defer transport.CloseIdleConnections()
	host := fmt.Sprintf("http://%s:%s@%s", s.vhost.User, s.vhost.Password, s.management)
	return s.underKEDA(t, func(i int) peerScaler {
		return kedaRabbitMQ(&http.Client{Transport: transport}, host, s.vhost.Name, queueName(i))
	})
}

// alone is the site with a trigger on its first queue only.
func (s *rabbitSite) alone() *site {
	one := s.site
	// So small a cost needs a long look, and one that takes in the rare list of all queues.
	one.workloads, one.push, one.window = 1, nil, 2*time.Minute
	return &one
}
