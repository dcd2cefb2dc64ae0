package brokers

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/test/testbed"
)

type rabbitWorker struct {
	Name                       string
	Listening, Unsure, AutoAck bool
	Jobs, Slots                int
}

// rabbitWorkers returns the workers of the first trigger in the status, by name.
func rabbitWorkers(t *testing.T, b *testbed.Busyhold) map[string]rabbitWorker {
	t.Helper()
	var report struct {
		Triggers []struct{ Workers []rabbitWorker }
	}
	if err := json.Unmarshal([]byte(b.Page(t, "/status")), &report); err != nil {
		t.Fatal(err)
	}
	workers := map[string]rabbitWorker{}
	for _, w := range report.Triggers[0].Workers {
		workers[w.Name] = w
	}
	return workers
}

func rabbitAwaitWorkers(t *testing.T, b *testbed.Busyhold, what string, want func(map[string]rabbitWorker) bool) {
	t.Helper()
	testbed.Eventually(t, testbed.Patience, what, func() error {
		if workers := rabbitWorkers(t, b); !want(workers) {
			return fmt.Errorf("the workers are %+v", workers)
		}
		return nil
	})
}

func TestRabbitMQHeldMessagesAreTracedToTheirConnections(t *testing.T) {
	rabbitEachKind(t, func(t *testing.T, v *testbed.Vhost) {
		v.Declare("events", "classic")
		v.Declare("replies", "classic")
		v.Publish("jobs", 4)
		v.Get("jobs", testbed.ConsumerOptions{Name: "getter"})
		draining := v.Consume("jobs", testbed.ConsumerOptions{Name: "draining"})
		draining.Take()
		draining.Cancel()
		busy := v.Consume("jobs", testbed.ConsumerOptions{Name: "busy", Prefetch: 2})
		busy.Take()
		busy.Take()
		v.Consume("jobs", testbed.ConsumerOptions{Address: "127.0.0.7", Prefetch: 3}).ListenForReplies("replies")
		v.Consume("events", testbed.ConsumerOptions{Name: "careless", AutoAck: true})
		want := map[string]rabbitWorker{}
		for _, w := range []rabbitWorker{
			{Name: "getter", Listening: true, Jobs: 1},
			{Name: "draining", Jobs: 1},
			{Name: "busy", Listening: true, Jobs: 2, Slots: 2},
			{Name: "127.0.0.7", Listening: true, Slots: 3},
			{Name: "careless", Listening: true, AutoAck: true},
		} {
			want[w.Name] = w
		}

		b := testbed.StartBusyhold(t)
		b.Trigger(t, v.Metadata(), testbed.Metadata{"queues": "jobs, events"}).Await(testbed.AtLeast(4))
		testbed.Eventually(t, testbed.Patience, "each worker to be known", func() error {
			if diff := cmp.Diff(want, rabbitWorkers(t, b)); diff != "" {
				return errors.New(diff)
			}
			return nil
		})
	})
}

// The consumer has one thread, and starts its second message when it acks the first.
func TestRabbitMQAgeOfAPrefetchedJobIsWithinItsBounds(t *testing.T) {
	rabbitEach(t, func(t *testing.T, v *testbed.Vhost) {
		source := rabbitSource(t, v)
		awaitJob := func(what string, want func(scalers.Job) bool) (job scalers.Job) {
			testbed.Eventually(t, testbed.Patience, what, func() error {
				readings, err := source.Read(t.Context(), []scalers.Query{{Queues: []string{"jobs"}}})
				if err != nil {
					return err
				}
				for _, w := range readings[0].Roster.All() {
					if len(w.Jobs) == 1 && want(w.Jobs[0]) {
						job = w.Jobs[0]
						return nil
					}
				}
				return fmt.Errorf("got %+v", readings[0])
			})
			return job
		}
		v.Declare("jobs", "classic")
		v.Publish("jobs", 2)
		worker := v.Consume("jobs", testbed.ConsumerOptions{Prefetch: 2})
		finishFirst := worker.Take()
		firstBegan := time.Now()
		first := awaitJob("the first job to be old", func(j scalers.Job) bool { return j.AgeAtLeast(time.Now()) > 10*time.Second })
		if most, bounded := first.AgeAtMost(firstBegan); bounded && most < 0 {
			t.Errorf("the first job began at %v: %+v", firstBegan, first)
		}

		secondBegan := time.Now()
		finishFirst()
		second := awaitJob("the ack to be reported", func(j scalers.Job) bool { return j.Count == 1 })
		if least, age := second.AgeAtLeast(time.Now()), time.Since(secondBegan); least > age {
			t.Errorf("the second job is %v old, and is said to be at least %v old", age, least)
		}
	})
}
