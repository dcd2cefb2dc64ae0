package brokers

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/busyhold/busyhold/test/testbed"
)

// rabbitGoneWithin is the promise for the end of the last job.
const rabbitGoneWithin = 25 * time.Second

var rabbitKinds = []string{"classic", "quorum"}

// rabbitEach runs the test for each version, in a vhost of its own on the shared node.
func rabbitEach(t *testing.T, test func(*testing.T, *testbed.Vhost)) {
	t.Helper()
	t.Parallel()
	for _, version := range testbed.RabbitMQVersions {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			test(t, testbed.SharedRabbitMQ(t, version).NewVhost(t))
		})
	}
}

// rabbitEachKind is rabbitEach with the queue "jobs" of each type.
func rabbitEachKind(t *testing.T, test func(*testing.T, *testbed.Vhost)) {
	t.Helper()
	t.Parallel()
	for _, kind := range rabbitKinds {
		t.Run(kind, func(t *testing.T) {
			rabbitEach(t, func(t *testing.T, v *testbed.Vhost) {
				v.Declare("jobs", kind)
				test(t, v)
			})
		})
	}
}

var rabbitJobs = testbed.Metadata{"queues": "jobs"}

func TestRabbitMQJobKeepsTheTriggerActiveFromPushToAck(t *testing.T) {
	rabbitEachKind(t, func(t *testing.T, v *testbed.Vhost) {
		trigger := testbed.StartBusyhold(t).Trigger(t, v.Metadata(), rabbitJobs)
		trigger.Stays(time.Second, testbed.Idle)

		stream, pushed := trigger.Stream(), time.Now()
		v.Publish("jobs", 1)
		stream.AwaitWake(pushed)
		trigger.Await(testbed.Value(1))

		stop := trigger.Keep(testbed.Active)
		worker := v.Consume("jobs", testbed.ConsumerOptions{})
		finish := worker.Take()
		// Longer than any doubt lasts, so that only the unacked count can keep it active.
		trigger.Stays(15*time.Second, testbed.Active)
		// A worker that shuts down warmly is no consumer any more.
		worker.Cancel()
		trigger.Stays(2*time.Second, testbed.Value(1))
		stop()

		finish()
		trigger.AwaitWithin(rabbitGoneWithin, testbed.Idle)
		trigger.Stays(2*time.Second, testbed.Idle)
	})
}

func TestRabbitMQHoldKeepsItsValueWhileOneJobRemains(t *testing.T) {
	rabbitEachKind(t, func(t *testing.T, v *testbed.Vhost) {
		var workers []*testbed.Consumer
		for i := range 3 {
			workers = append(workers, v.Consume("jobs", rabbitPod(i)))
		}
		v.AwaitConsumers(3)
		hold := rabbitWorkload(t, 3, v.Metadata(), rabbitJobs, testbed.Metadata{"scaleIn": "hold"})
		sum := testbed.StartBusyhold(t).Trigger(t, v.Metadata(), rabbitJobs, testbed.Metadata{"scaleIn": "least-busy"})
		hold.Await(testbed.Active.Or(testbed.Idle))

		v.Publish("jobs", 3)
		first, second, last := workers[0].Take(), workers[1].Take(), workers[2].Take()
		sum.Await(testbed.Value(3))
		hold.Await(testbed.Value(3))

		stop := hold.Keep(testbed.Value(3))
		first()
		second()
		sum.Await(testbed.Value(1))
		hold.Stays(3*time.Second, testbed.Value(3))
		stop()

		last()
		hold.AwaitWithin(rabbitGoneWithin, testbed.Idle)
	})
}

func TestRabbitMQJobThatAnIdleWorkerTookAtOnceIsSeenAtOnce(t *testing.T) {
	rabbitEach(t, func(t *testing.T, v *testbed.Vhost) {
		v.Declare("jobs", "classic")
		worker := v.Consume("jobs", testbed.ConsumerOptions{})
		v.AwaitConsumers(1)
		trigger := testbed.StartBusyhold(t).Trigger(t, v.Metadata(), rabbitJobs)
		trigger.Await(testbed.Idle)

		v.Publish("jobs", 1)
		worker.Take()
		trigger.Stays(3*time.Second, testbed.Active)
	})
}

// BenchmarkRabbitMQPushToStream measures how long a pushed job takes to wake a sleeping workload.
func BenchmarkRabbitMQPushToStream(b *testing.B) {
	for _, version := range testbed.RabbitMQVersions {
		for _, kind := range rabbitKinds {
			b.Run(version+"/"+kind, func(b *testing.B) {
				v, busyhold := testbed.SharedRabbitMQ(b, version).NewVhost(b), testbed.StartBusyhold(b)
				var waits []time.Duration
				for b.Loop() {
					// A new queue is asleep at once, where a used one must first be sure of its zero.
					queue := fmt.Sprint("jobs-", len(waits))
					v.Declare(queue, kind)
					trigger := busyhold.Trigger(b, v.Metadata(), testbed.Metadata{"queues": queue})
					stream := trigger.Stream()
					// The pushes fall all over the polling interval.
					trigger.Stays(time.Second, testbed.Idle)
					time.Sleep(rand.N(500 * time.Millisecond))
					pushed := time.Now()
					v.Publish(queue, 1)
					waits = append(waits, stream.AwaitWake(pushed))
				}
				reportWaits(b, waits)
			})
		}
	}
}
