package brokers

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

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

func TestRabbitMQHeldMessagesAreTracedToTheirConnections(t *testing.T) {
	rabbitEachKind(t, func(t *testing.T, v *testbed.Vhost) {
		v.Declare("events", "classic")
		v.Publish("jobs", 4)
		v.Get("jobs", testbed.ConsumerOptions{Name: "getter"})
		draining := v.Consume("jobs", testbed.ConsumerOptions{Name: "draining"})
		draining.Take()
		draining.Cancel()
		busy := v.Consume("jobs", testbed.ConsumerOptions{Name: "busy", Prefetch: 2})
		busy.Take()
		busy.Take()
		v.Consume("jobs", testbed.ConsumerOptions{Address: "127.0.0.7", Prefetch: 3})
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
