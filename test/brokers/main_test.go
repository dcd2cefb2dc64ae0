// Package brokers tests the built binary from outside, as KEDA calls it, over
// real brokers and real workers.
package brokers

import (
	"testing"

	"github.com/busyhold/busyhold/test/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
