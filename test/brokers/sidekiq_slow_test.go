//go:build faults

package brokers

import (
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/busyhold/busyhold/test/testbed"
)

// The killed worker's pod stays, so the HPA could remove the other in its place.
func TestSidekiqJobsOutliveAKilledWorker(t *testing.T) {
	t.Parallel()
	app := testbed.NewSidekiq(t, 7)
	outliveSidekiq(t, app, nil, func(f *sidekiqFleet) {
		victim := f.workers[0]
		victim.Kill()
		// Until its heartbeat has expired.
		f.trigger.Stays(65*time.Second, bothPodsKept.Or(unavailable))

		// The container restarts. Sidekiq has lost its job, so it gets another.
		f.workers[0] = app.StartWorker(testbed.WorkerOptions{Host: victim.Host})
		f.jobs[0] = app.Push(testbed.JobOptions{})
	})
}

func TestSidekiqJobsOutliveARedisThatBeginsToRefuseWatch(t *testing.T) {
	t.Parallel()
	app := testbed.NewSidekiq(t, 6)
	outliveSidekiq(t, app, nil, func(*sidekiqFleet) { app.Redis.Do(t, "acl", "setuser", "default", "-watch") })
}

func TestSidekiqJobsOutliveMalformedEntries(t *testing.T) {
	t.Parallel()
	app := testbed.NewSidekiq(t, 8)
	outliveSidekiq(t, app, testbed.Metadata{"queues": "default,mail"}, func(f *sidekiqFleet) {
		app.Redis.Do(t, "sadd", "processes", "", "text:1:x", "garbled:1:x")
		app.Redis.Do(t, "hset", "garbled:1:x", "info", "{", "concurrency", "some", "beat", "now", "busy", "0")
		app.Redis.Do(t, "set", "text:1:x", "busy")
		app.Redis.Do(t, "zadd", "retry", "+inf", "{", 1, `{"queue":7}`)
		// These last until the worker's next heartbeat.
		app.Redis.Do(t, "hset", f.workers[0].Identity, "beat", "soon", "busy", "many")
		app.Redis.Do(t, "hset", f.workers[1].Identity+":work", "thread", "[")
		f.trigger.Stays(3*time.Second, bothPodsKept)

		app.Redis.Do(t, "set", "queue:mail", "1")
		f.trigger.Await(testbed.Fails(codes.Unavailable, "queue:mail"))
		app.Redis.Do(t, "del", "queue:mail")
		app.Redis.Do(t, "srem", "processes", "garbled:1:x")
	})
}
