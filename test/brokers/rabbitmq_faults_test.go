package brokers

import (
	"bytes"
	"fmt"
	"net/http"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/busyhold/busyhold/test/testbed"
)

// rabbitDoubt is longer than busyhold doubts RabbitMQ's counts after an outage.
const rabbitDoubt = 15 * time.Second

// rabbitPod gives the nth pod an address of its own.
func rabbitPod(n int) testbed.ConsumerOptions {
	return testbed.ConsumerOptions{Address: fmt.Sprint("127.0.0.", n+2)}
}

// rabbitWorkload returns the trigger of a workload with the first n of those pods.
func rabbitWorkload(t *testing.T, n int, metadata ...testbed.Metadata) *testbed.Trigger {
	pods := make([]testbed.Pod, n)
	for i := range pods {
		pods[i] = testbed.Pod{Name: fmt.Sprint("worker-", i), IP: rabbitPod(i).Address}
	}
	return testbed.StartWorkload(t, pods, metadata...)
}

// outliveRabbitMQ is [outlive] for two consumers of "jobs". Afterwards the workload must go to sleep.
func outliveRabbitMQ(t *testing.T, v *testbed.Vhost, metadata testbed.Metadata, fault func(*testbed.Trigger)) {
	workers := []*testbed.Consumer{v.Consume("jobs", rabbitPod(0)), v.Consume("jobs", rabbitPod(1))}
	trigger := rabbitStartTwoJobs(t, v, metadata)
	first, second := workers[0].Take(), workers[1].Take()

	outlive(trigger, rabbitDoubt, func() { fault(trigger) })

	first()
	second()
	trigger.Await(testbed.Idle)
}

// rabbitStartTwoJobs publishes once busyhold has seen both consumers idle.
func rabbitStartTwoJobs(t *testing.T, v *testbed.Vhost, metadata testbed.Metadata) *testbed.Trigger {
	v.AwaitConsumers(2)
	trigger := rabbitWorkload(t, 2, v.Metadata(), rabbitJobs, fiveJobsAPod, metadata)
	trigger.Await(testbed.Idle)
	v.Publish("jobs", 2)
	return trigger
}

func TestRabbitMQJobsOutliveARotatedPassword(t *testing.T) {
	rabbitEachKind(t, func(t *testing.T, v *testbed.Vhost) {
		login := testbed.Metadata{"username": v.User, "passwordFromEnv": v.Password}
		outliveRabbitMQ(t, v, login, func(trigger *testbed.Trigger) {
			v.Broker.API(t, http.MethodPut, testbed.JSON{"password": "after", "tags": "monitoring"}, "users", v.User)
			trigger.Await(testbed.Fails(codes.Unavailable, "wrong username or password"))
			// After an error, KEDA reads the Secret again.
			trigger.Set("passwordFromEnv", "after")
		})
	})
}

// The killed worker's pod stays, so the HPA could remove the other in its place.
func TestRabbitMQJobsOutliveAKilledWorker(t *testing.T) {
	rabbitEachKind(t, func(t *testing.T, v *testbed.Vhost) {
		survivor, victim := v.Consume("jobs", rabbitPod(0)), v.StartWorker("jobs", rabbitPod(1))
		trigger := rabbitStartTwoJobs(t, v, nil)
		first := survivor.Take()
		victim.AwaitOutput(t, "took a message")

		var second func()
		outlive(trigger, rabbitDoubt, func() {
			victim.Kill()
			v.AwaitConsumers(1)
			// Long enough for busyhold to see only one pod.
			trigger.Stays(rabbitDoubt, bothPodsKept.Or(unavailable))
			// The container restarts, and gets the message again.
			second = v.Consume("jobs", rabbitPod(1)).Take()
		})

		first()
		second()
		trigger.Await(testbed.Idle)
	})
}

// The two troubles share a node, because starting one is dear.
func TestRabbitMQJobsOutliveAKilledNodeWithoutItsCollector(t *testing.T) {
	t.Parallel()
	for _, version := range testbed.RabbitMQVersions {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			broker := testbed.StartRabbitMQ(t, version, "management_agent.disable_metrics_collector = true")
			if !bytes.Contains(broker.API(t, http.MethodGet, nil, "overview"), []byte(`"disable_stats":true`)) {
				t.Fatal("the collector is on")
			}
			v := broker.NewVhost(t)
			var triggers []*testbed.Trigger
			for _, kind := range rabbitKinds {
				v.Declare(kind, kind)
				// One more than the pods, so that keeping them cannot pass for counting.
				v.Publish(kind, 4)
				for pod := range 3 {
					v.Consume(kind, rabbitPod(pod)).Take()
				}
				triggers = append(triggers, rabbitWorkload(t, 3, v.Metadata(), testbed.Metadata{"queues": kind, "missingQueue": "empty"}))
			}
			var stops []func()
			for _, trigger := range triggers {
				trigger.Await(testbed.Value(4))
				stops = append(stops, trigger.Keep(testbed.AtLeast(3).Or(unavailable)))
			}

			broker.Kill()
			for _, trigger := range triggers {
				trigger.Await(unavailable)
			}
			broker.Restart(t)
			for _, trigger := range triggers {
				trigger.Await(testbed.Value(4))
			}
			triggers[0].Stays(rabbitDoubt, testbed.Value(4).Or(unavailable))
			for i, stop := range stops {
				stop()
				v.Purge(rabbitKinds[i])
			}
			for _, trigger := range triggers {
				trigger.Await(testbed.Idle)
			}
		})
	}
}
