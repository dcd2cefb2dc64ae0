//go:build faults

package brokers

import (
	"bytes"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/busyhold/busyhold/test/testbed"
)

func TestRabbitMQJobsOutliveABadNetworkToTheManagementAPI(t *testing.T) {
	rabbitEachKind(t, func(t *testing.T, v *testbed.Vhost) {
		proxy := testbed.StartProxy(t, v.Broker.Management)
		outliveRabbitMQ(t, v, testbed.Metadata{"managementUrl": "http://" + proxy.Addr}, func(trigger *testbed.Trigger) {
			proxy.Delay(500 * time.Millisecond)
			trigger.Stays(5*time.Second, bothPodsKept)
			proxy.Delay(0)

			resetThrice(t, proxy)
			trigger.Await(bothPodsKept)

			proxy.BlackHole(true)
			trigger.Await(unavailable)
			proxy.BlackHole(false)
		})
	})
}

// AMQP only brings a quorum queue's counts sooner, so its faults must not even cost an answer.
func TestRabbitMQJobsOutliveABadNetworkToAMQP(t *testing.T) {
	rabbitEach(t, func(t *testing.T, v *testbed.Vhost) {
		v.Declare("jobs", "quorum")
		proxy := testbed.StartProxy(t, v.Broker.AMQP)
		outliveRabbitMQ(t, v, testbed.Metadata{"url": v.URL(proxy.Addr)}, func(trigger *testbed.Trigger) {
			defer trigger.Keep(bothPodsKept)()
			awaitBusyholdLogin(t, v, true)
			proxy.Delay(500 * time.Millisecond)
			trigger.Stays(5*time.Second, bothPodsKept)
			proxy.Delay(0)

			proxy.BlackHole(true)
			awaitBusyholdLogin(t, v, false)
			proxy.BlackHole(false)
			awaitBusyholdLogin(t, v, true)

			_, before := proxy.Connections()
			proxy.Reset()
			awaitConnections(t, proxy, "busyhold to reconnect", func(open, ever int) bool { return open == 1 && ever > before })
		})
	})
}

// awaitBusyholdLogin waits until the broker shows an AMQP connection of busyhold's, or shows none.
func awaitBusyholdLogin(t *testing.T, v *testbed.Vhost, want bool) {
	t.Helper()
	testbed.Eventually(t, testbed.Patience, "busyhold's AMQP connection to come or go", func() error {
		connections := v.Broker.API(t, http.MethodGet, nil, "vhosts", v.Name, "connections")
		if bytes.Contains(connections, []byte(`"connection_name":"busyhold"`)) != want {
			return errors.New("it has not")
		}
		return nil
	})
}
