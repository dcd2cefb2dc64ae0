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
		v.Publish("jobs", 200)
		for i := range 3 {
			opts := rabbitPod(i)
			opts.Prefetch = 250
			if worker := v.Consume("jobs", opts); i == 0 {
				for range 200 {
					worker.Take()
				}
			}
		}
		v.AwaitConsumers(3)
		trigger := testbed.StartBusyhold(t).Trigger(t, v.Metadata(), rabbitJobs, rabbitLeastBusy)
		rabbitAwaitSteady(t, trigger, rabbitActiveAtMost(3))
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

// The binary does not show Taken or Takers, so this reads the source itself.
func TestRabbitMQBacklogIsMeasuredWhileArrivalsKeepItsLength(t *testing.T) {
	rabbitEachKind(t, func(t *testing.T, v *testbed.Vhost) {
		source := rabbitmq.New(rabbitmq.Config{
			ManagementURL: "http://" + v.Broker.Management, Vhost: v.Name, Username: v.User, Password: v.Password,
		})
		defer source.Close()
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
		if math.Abs(float64(taken-jobs)) > 0.15*float64(jobs) || last.Takers.Full == 0 || last.Takers.Idle > 0 {
			t.Errorf("after %d jobs: %+v, and before them: %+v", jobs, last, first)
		}
	})
}
