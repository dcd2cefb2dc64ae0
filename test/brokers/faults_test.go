package brokers

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/busyhold/busyhold/test/testbed"
)

// Every fault strikes two pods that run one job each. Those jobs add up to less
// than one pod's worth, so only busyhold's protection keeps the second pod.
var (
	fiveJobsAPod = testbed.Metadata{"jobsPerPod": "5"}
	bothPodsKept = testbed.AtLeast(10)
	unavailable  = testbed.Fails(codes.Unavailable)
)

// outlive calls fault, and fails the test if a poll lets either pod go, from
// now until the doubt that follows the recovery has had time to pass.
func outlive(trigger *testbed.Trigger, doubt time.Duration, fault func()) {
	trigger.Await(bothPodsKept)
	safe := bothPodsKept.Or(unavailable)
	defer trigger.Keep(safe)()

	fault()
	trigger.Await(bothPodsKept)
	trigger.Stays(doubt, safe)
	trigger.Await(bothPodsKept)
}

// awaitConnections waits until the proxy's count of connections is as wanted.
func awaitConnections(t *testing.T, proxy *testbed.Proxy, what string, want func(open, ever int) bool) {
	t.Helper()
	testbed.Eventually(t, testbed.Patience, what, func() error {
		if open, ever := proxy.Connections(); !want(open, ever) {
			return fmt.Errorf("%d of %d connections are open", open, ever)
		}
		return nil
	})
}

// resetThrice resets busyhold's connections, and then twice more those that replace them.
func resetThrice(t *testing.T, proxy *testbed.Proxy) {
	t.Helper()
	for range 3 {
		_, before := proxy.Connections()
		proxy.Reset()
		awaitConnections(t, proxy, "busyhold to reconnect", func(open, ever int) bool { return open > 0 && ever > before })
	}
}
