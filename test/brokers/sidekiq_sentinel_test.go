package brokers

import (
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/busyhold/busyhold/test/testbed"
)

func TestLostSentinelDoesNotHideTheOthers(t *testing.T) {
	t.Parallel()
	redis := testbed.StartRedis(t)
	redis.Do(t, "lpush", "queue:default", "{}")
	sentinel := testbed.StartSentinel(t, redis)
	lost := testbed.StartProxy(t, sentinel.Addr)
	lost.BlackHole(true)

	busyhold := testbed.StartBusyhold(t)
	metadata := testbed.Metadata{"source": "sidekiq", "addresses": lost.Addr + "," + sentinel.Addr}
	busyhold.Trigger(t, metadata, testbed.Metadata{"sentinelMaster": testbed.SentinelMaster}).Await(testbed.Value(1))

	metadata["addresses"] = sentinel.Addr
	busyhold.Trigger(t, metadata, testbed.Metadata{"sentinelMaster": "other"}).Await(testbed.Fails(codes.Unavailable, "sentinelMaster"))
}
