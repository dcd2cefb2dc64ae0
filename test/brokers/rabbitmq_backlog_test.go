package brokers

import (
	"math"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/rabbitmq"
	"github.com/busyhold/busyhold/test/testbed"
)

var rabbitLeastBusy = testbed.Metadata{"scaleIn": "least-busy"}

func rabbitActiveAtMost(value float64) testbed.Condition {
	return testbed.Condition{Name: "active with few pods", Met: func(r testbed.Reading) bool {
		return testbed.Active.Met(r) && r.Value <= value
	}}
}

func TestRabbitMQMessagesThatOneConsumerPrefetchedAddNoPods(t *testing.T) {
	rabbitEachKind(t, func(t *testing.T, v *testbed.Vhost) {
		var greedy *testbed.Consumer
		for i := range 3 {
			opts := rabbitPod(i)
			opts.Prefetch, opts.Priority = 250, i
			greedy = v.Consume("jobs", opts)
		}
		b := testbed.StartBusyhold(t)
		trigger := b.Trigger(t, v.Metadata(), rabbitJobs, rabbitLeastBusy)
		trigger.Await(testbed.Idle)
		rabbitAwaitWorkers(t, b, "three workers", func(workers map[string]rabbitWorker) bool { return len(workers) == 3 })

		// The queue counts the messages seconds before the channel says who holds them.
		defer trigger.Keep(rabbitActiveAtMost(3).Or(testbed.Inactive))()
		for range 200 {
			v.Publish("jobs", 1)
			greedy.Take()
		}
		rabbitAwaitWorkers(t, b, "the messages to be reported", func(workers map[string]rabbitWorker) bool {
			return workers["127.0.0.4"].Jobs == 200
		})
		trigger.Await(rabbitActiveAtMost(3))
		trigger.Stays(5*time.Second, rabbitActiveAtMost(3))
	})
}

func TestRabbitMQQueueWithOneActiveConsumerAsksForOnePod(t *testing.T) {
	rabbitEach(t, func(t *testing.T, v *testbed.Vhost) {
		b := testbed.StartBusyhold(t)
		var triggers []*testbed.Trigger
		for _, queue := range append([]string{"exclusive"}, rabbitKinds...) {
			if queue == "exclusive" {
				v.Declare(queue, "classic")
			} else {
				v.Declare(queue, queue, amqp.Table{"x-single-active-consumer": true})
			}
			v.Publish(queue, 50)
			v.Consume(queue, testbed.ConsumerOptions{Exclusive: queue == "exclusive"}).Take()
			triggers = append(triggers, b.Trigger(t, v.Metadata(), rabbitLeastBusy, testbed.Metadata{"queues": queue}))
		}
		for _, trigger := range triggers {
			rabbitAwaitSteady(t, trigger, rabbitActiveAtMost(1))
		}
	})
}

// rabbitSource is for the facts that the binary does not show.
func rabbitSource(t *testing.T, v *testbed.Vhost) scalers.Source {
	source := rabbitmq.New(rabbitmq.Config{
		ManagementURL: "http://" + v.Broker.Management, Vhost: v.Name, Username: v.User, Password: v.Password,
	})
	t.Cleanup(func() { _ = source.Close() })
	return source
}

func TestRabbitMQBacklogIsMeasuredWhileArrivalsKeepItsLength(t *testing.T) {
	rabbitEachKind(t, func(t *testing.T, v *testbed.Vhost) {
		source := rabbitSource(t, v)
		v.Publish("jobs", 30)
		v.Consume("jobs", rabbitPod(0)).Take()
		worker := v.Consume("jobs", rabbitPod(1))

		// work replaces one job before each poll, and returns how many it did.
		work := func(d time.Duration) (last scalers.Queue, jobs int) {
			for start := time.Now(); time.Since(start) < d; jobs++ {
				v.Publish("jobs", 1)
				worker.Take()()
				time.Sleep(250 * time.Millisecond)
				snapshots, err := source.Read(t.Context(), []scalers.Query{{Queues: []string{"jobs"}}})
				if err == nil && snapshots[0].Err == nil {
					last = snapshots[0].Queues[0]
				}
			}
			return last, jobs
		}
		first, _ := work(15 * time.Second)
		last, jobs := work(45 * time.Second)
		taken := last.Taken - first.Taken
		t.Logf("%d jobs were taken, and it says %d", jobs, taken)
		if math.Abs(float64(taken-jobs)) > 0.15*float64(jobs) {
			t.Errorf("after %d jobs: %+v, and before them: %+v", jobs, last, first)
		}
	})
}
