//go:build faults

package brokers

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"google.golang.org/grpc/codes"

	"github.com/busyhold/busyhold/test/testbed"
)

// The versions take turns, to keep to three nodes at a time.
func TestRabbitMQJobsOutliveAClustersLeaderAndThenItsMajority(t *testing.T) {
	for _, version := range testbed.RabbitMQVersions {
		t.Run(version, func(t *testing.T) {
			nodes := testbed.StartRabbitMQCluster(t, version, 3)
			survivor, second, leader := nodes[0], nodes[1], nodes[2]

			// Queues are created on the node that the client talks to.
			there := leader.NewVhost(t)
			there.Declare("quorum", "quorum", amqp.Table{"x-quorum-initial-group-size": 3})
			there.Declare("classic", "classic")
			there.Publish("quorum", 2)
			there.Publish("classic", 1)
			var placed struct {
				Leader  string
				Members []string
			}
			err := json.Unmarshal(survivor.API(t, http.MethodGet, nil, "queues", there.Name, "quorum"), &placed)
			if err != nil || placed.Leader != leader.Node || len(placed.Members) != 3 {
				t.Fatalf("the queue is placed as %+v: %v", placed, err)
			}

			v := survivor.Vhost(t, there.Name)
			// While a new leader says zero, only keeping the pods keeps the value up.
			first := v.Consume("quorum", rabbitPod(0)).Take()
			last := v.Consume("quorum", rabbitPod(1)).Take()
			b := testbed.StartBusyhold(t)
			quorum := rabbitWorkload(t, 2, v.Metadata(), testbed.Metadata{"queues": "quorum", "missingQueue": "empty"})
			classic := b.Trigger(t, v.Metadata(), testbed.Metadata{"queues": "classic", "missingQueue": "empty"})
			pattern := b.Trigger(t, v.Metadata(), testbed.Metadata{"queuePattern": "class.*"})
			absent := b.Trigger(t, v.Metadata(), testbed.Metadata{"queues": "absent", "missingQueue": "empty"})

			absent.Await(testbed.Idle)
			quorum.Await(testbed.Value(2))
			classic.Await(testbed.Value(1))
			stops := []func(){
				quorum.Keep(testbed.AtLeast(2).Or(unavailable)),
				classic.Keep(testbed.Value(1).Or(unavailable)),
				pattern.Keep(testbed.Value(1).Or(unavailable)),
			}

			leader.Kill()
			classic.Await(testbed.Fails(codes.Unavailable, `"classic"`))
			quorum.Stays(15*time.Second, testbed.Active.Or(unavailable))
			quorum.Await(testbed.Value(2))
			// A busyhold that never saw the lost queue must not take it for missing either.
			testbed.StartBusyhold(t).Trigger(t, pattern.Ref.GetScalerMetadata()).Stays(2*time.Second, unavailable)

			second.Kill()
			quorum.Await(unavailable)
			quorum.Stays(15*time.Second, unavailable)
			// For all that the survivor knows, the other two are running and have declared it.
			absent.Await(testbed.Fails(codes.Unavailable, "minority"))

			second.Relaunch(t)
			leader.Relaunch(t)
			second.AwaitUp(t)
			leader.AwaitUp(t)
			quorum.Await(testbed.Value(2))
			classic.Await(testbed.Value(1))
			pattern.Await(testbed.Value(1))
			absent.Await(testbed.Idle)

			for _, stop := range stops {
				stop()
			}
			first()
			last()
			quorum.Await(testbed.Idle)
		})
	}
}
