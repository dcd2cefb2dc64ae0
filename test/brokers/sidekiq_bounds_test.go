package brokers

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/busyhold/busyhold/test/testbed"
)

// withLittleRoom runs look while Redis has 64 MiB free, and fails if Redis needs more than that.
func withLittleRoom(t *testing.T, redis *testbed.Redis, look func()) {
	t.Helper()
	limit := infoNumber(t, redis, "Memory", "used_memory") + 64<<20
	redis.Do(t, "config", "set", "maxmemory", limit, "maxmemory-policy", "allkeys-lru")
	look()
	if peak := infoNumber(t, redis, "Memory", "used_memory_peak"); peak > limit {
		t.Errorf("Redis went to %d MiB, past its limit of %d", peak>>20, limit>>20)
	}
	if evicted := infoNumber(t, redis, "Stats", "evicted_keys"); evicted > 0 {
		t.Errorf("Redis evicted %d keys", evicted)
	}
}

func TestSidekiqLargeJobsNeverTakeRedisPastItsMemory(t *testing.T) {
	t.Parallel()
	const jobs = 100
	job := func(queue string, i, size int) string {
		return fmt.Sprintf(`{"queue":%q,"jid":"%d","args":["%s"],"run_at":%d}`, queue, i, strings.Repeat("x", size), time.Now().Unix())
	}
	for name, c := range map[string]struct {
		add  func(t *testing.T, redis *testbed.Redis, i int)
		want testbed.Condition
	}{
		"waiting": {func(t *testing.T, redis *testbed.Redis, i int) {
			redis.Do(t, "sadd", "queues", i)
			redis.Do(t, "lpush", fmt.Sprint("queue:", i), job(fmt.Sprint(i), i, 1e6))
		}, testbed.Value(jobs)},
		"due, behind small ones": {func(t *testing.T, redis *testbed.Redis, i int) {
			redis.Do(t, "zadd", "retry", 1, job("default", i, 0), 2, job("default", i, 1e6))
		}, testbed.AtLeast(jobs)},
		"running": {func(t *testing.T, redis *testbed.Redis, i int) {
			beat(t, redis, "pod", "default")
			redis.Do(t, "hset", "pod:1:x", "busy", jobs)
			redis.Do(t, "hset", "pod:1:x:work", i, job("default", i, 1e6))
		}, testbed.Value(jobs)},
	} {
		for rights, user := range map[string]string{"all rights": allRights, "least rights": leastRights + " +lindex"} {
			t.Run(name+" with "+rights, func(t *testing.T) {
				app := testbed.NewSidekiq(t, 8, user)
				for i := range jobs {
					c.add(t, app.Redis, i)
				}
				withLittleRoom(t, app.Redis, func() {
					trigger := testbed.StartBusyhold(t).Trigger(t, app.Metadata(), asScaler, plainSum, testbed.Metadata{"queuePattern": ".*"})
					trigger.AwaitWithin(4*testbed.Patience, c.want) // due jobs are read at 1 MiB a second
					trigger.Stays(2*time.Second, c.want)
				})
			})
		}
	}
}

func TestSidekiqLargeSetsNeverTakeRedisPastItsMemory(t *testing.T) {
	t.Parallel()
	app := testbed.NewSidekiq(t, 8, allRights)
	app.Redis.Do(t, "eval", `for i = 1, 4e5 do redis.call("sadd", "large", string.rep("x", 200) .. i) end return 1`, 0)
	app.Redis.Do(t, "lpush", "queue:default", "{}")
	app.Redis.Do(t, "sadd", "super_processes", "dead")
	tooLarge := func(key string) testbed.Condition { return testbed.Fails(codes.Unavailable, key, "too large") }

	for key, want := range map[string]struct{ byName, byPattern testbed.Condition }{
		"processes":         {tooLarge("processes"), tooLarge("processes")},
		"queues":            {testbed.Value(1), tooLarge("queues")},
		"paused":            {testbed.Value(1), testbed.Value(1)},
		"dead:super_queues": {testbed.Value(1), testbed.Value(1)},
	} {
		t.Run(key, func(t *testing.T) {
			app.Redis.Do(t, "rename", "large", key)
			defer app.Redis.Do(t, "rename", key, "large")
			withLittleRoom(t, app.Redis, func() {
				busyhold := testbed.StartBusyhold(t)
				busyhold.Trigger(t, app.Metadata(), asScaler, testbed.Metadata{"queues": "default", "queuePattern": "mail.*"}).Stays(time.Second, want.byPattern)
				busyhold.Trigger(t, app.Metadata(), asScaler).Stays(time.Second, want.byName)
			})
		})
	}
}
