package brokers

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/busyhold/busyhold/test/testbed"
)

var redisUnavailable = testbed.Fails(codes.Unavailable)

// survive calls fault while a job runs. From then until the job ends, no
// reading may let the job's pod go; afterwards the workload must go to sleep.
func survive(t *testing.T, app *testbed.Sidekiq, metadata testbed.Metadata, fault func(*testbed.Trigger)) {
	worker := app.StartWorker(testbed.WorkerOptions{})
	trigger := testbed.StartBusyhold(t).Trigger(t, app.Metadata(), metadata)
	// The doubt that follows a start would hide a wrong answer.
	trigger.Await(testbed.Idle)
	job := app.Push(testbed.JobOptions{})
	trigger.Await(testbed.Active)
	stop := trigger.Keep(testbed.AtLeast(1).Or(redisUnavailable))
	worker.AwaitReport("busy", "1")

	fault(trigger)
	trigger.Await(testbed.Active)
	worker.AwaitReport("busy", "1")
	stop()

	job.Finish()
	trigger.Await(testbed.Idle)
}

// Redis comes back empty, so it shows no workers until their next heartbeat.
func TestSidekiqJobOutlivesAKilledRedis(t *testing.T) {
	t.Parallel()
	for _, version := range testbed.SidekiqVersions {
		t.Run(fmt.Sprint("sidekiq", version), func(t *testing.T) {
			t.Parallel()
			app := testbed.NewSidekiq(t, version)
			survive(t, app, nil, func(trigger *testbed.Trigger) {
				app.Redis.Kill()
				trigger.Await(redisUnavailable)
				app.Redis.Restart(t)
			})
		})
	}
}

func TestSidekiqJobOutlivesARedisRestartBetweenTwoPolls(t *testing.T) {
	t.Parallel()
	app := testbed.NewSidekiq(t, 8)
	survive(t, app, nil, func(*testbed.Trigger) { app.Redis.Restart(t) })
}

func TestSidekiqJobOutlivesALoadingRedis(t *testing.T) {
	t.Parallel()
	// Loading takes 0.1 s a key, and Redis answers between keys.
	app := testbed.NewSidekiq(t, 8, "key-load-delay 100000", "loading-process-events-interval-bytes 1024", "rdbcompression no")
	survive(t, app, nil, func(trigger *testbed.Trigger) {
		ballast := []any{"mset"}
		for i := range 1000 {
			ballast = append(ballast, i, strings.Repeat("x", 1024))
		}
		app.Redis.Do(t, ballast...)
		app.Redis.Do(t, "save")
		app.Redis.Restart(t)
		trigger.Await(testbed.Fails(codes.Unavailable, "LOADING"))
		app.Redis.Do(t, "config", "set", "key-load-delay", 0)
	})
}

func TestSidekiqJobOutlivesAPausedRedis(t *testing.T) {
	t.Parallel()
	app := testbed.NewSidekiq(t, 7)
	survive(t, app, nil, func(trigger *testbed.Trigger) {
		// Heartbeats stall, and reads go on.
		app.Redis.Do(t, "client", "pause", testbed.Patience.Milliseconds(), "write")
		trigger.Stays(app.Heartbeat(), testbed.Active)
		app.Redis.Do(t, "client", "unpause")

		app.Redis.Signal(syscall.SIGSTOP)
		trigger.Await(redisUnavailable)
		app.Redis.Signal(syscall.SIGCONT)
	})
}

func TestSidekiqJobOutlivesABadNetwork(t *testing.T) {
	t.Parallel()
	app := testbed.NewSidekiq(t, 6)
	proxy := testbed.StartProxy(t, app.Redis.Addr)
	survive(t, app, testbed.Metadata{"url": "redis://" + proxy.Addr}, func(trigger *testbed.Trigger) {
		proxy.Delay(50 * time.Millisecond)
		trigger.Stays(3*time.Second, testbed.Active)
		proxy.Delay(0)

		for range 3 {
			proxy.Reset()
			testbed.Eventually(t, testbed.Patience, "busyhold to reconnect", proxyHas(proxy, func(open int) bool { return open > 1 }))
		}

		proxy.BlackHole(true)
		trigger.Await(redisUnavailable)
		proxy.BlackHole(false)
	})
}

func TestSidekiqJobOutlivesASentinelFailover(t *testing.T) {
	t.Parallel()
	for name, failOver := range map[string]func(*testing.T, *testbed.Sidekiq){
		"master killed": func(_ *testing.T, app *testbed.Sidekiq) { app.Redis.Kill() },
		// The old master goes on answering for a while, with what it last knew.
		"on request": func(t *testing.T, app *testbed.Sidekiq) {
			testbed.Eventually(t, testbed.Patience, "Sentinel to fail over", func() error {
				return app.Sentinel.Client.Do(t.Context(), "sentinel", "failover", testbed.SentinelMaster).Err()
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app := testbed.NewSidekiq(t, 8)
			replica := app.Redis.StartReplica(t)
			app.Sentinel = testbed.StartSentinel(t, app.Redis)
			metadata := testbed.Metadata{"url": app.Sentinel.URL(), "sentinelMaster": testbed.SentinelMaster, "queues": "default,mail"}
			survive(t, app, metadata, func(trigger *testbed.Trigger) {
				failOver(t, app)
				app.Sentinel.AwaitOutput(t, `\+switch-master`)
				app.Redis = replica

				// Only the new master has these.
				for range 9 {
					app.Push(testbed.JobOptions{Queue: "mail"})
				}
				trigger.Await(testbed.AtLeast(10))
				replica.Do(t, "del", "queue:mail")
			})
		})
	}
}

func TestSidekiqJobOutlivesARotatedPassword(t *testing.T) {
	t.Parallel()
	app := testbed.NewSidekiq(t, 8, "user scaler on >before ~* +@all")
	busyhold := testbed.StartBusyhold(t)
	app.Push(testbed.JobOptions{})
	app.StartWorker(testbed.WorkerOptions{}).AwaitReport("busy", "1")
	trigger := busyhold.Trigger(t, app.Metadata(), testbed.Metadata{"username": "scaler", "passwordFromEnv": "before"})
	trigger.Stays(0, testbed.Active)

	app.Redis.Do(t, "acl", "setuser", "scaler", "<before", ">after")
	app.Redis.Do(t, "client", "kill", "user", "scaler")
	stop := trigger.Keep(testbed.Active.Or(redisUnavailable))
	trigger.Await(testbed.Fails(codes.Unavailable, "password"))
	stop()

	// After an error, KEDA reads the Secret again.
	trigger.Ref.ScalerMetadata["passwordFromEnv"] = "after"
	trigger.Stays(2*time.Second, testbed.Active)
}

func TestSidekiqIsFollowedOnARedisThatRefusesWatch(t *testing.T) {
	t.Parallel()
	app := testbed.NewSidekiq(t, 7, "user default on nopass ~* +@all -watch")
	trigger := testbed.StartBusyhold(t).Trigger(t, app.Metadata())
	job := app.Push(testbed.JobOptions{})
	stop := trigger.Keep(testbed.Active)
	app.StartWorker(testbed.WorkerOptions{})
	job.AwaitStart()
	trigger.Stays(sidekiqSettles, testbed.Active)
	stop()

	// One beat to report the end, and two to show that zero lasts.
	job.Finish()
	trigger.AwaitWithin(app.Heartbeat()+sidekiqSettles, testbed.Idle)
}

func TestSidekiqOutageLeavesASleepingWorkloadAsleep(t *testing.T) {
	t.Parallel()
	app := testbed.NewSidekiq(t, 8)
	trigger := testbed.StartBusyhold(t).Trigger(t, app.Metadata())
	stream := trigger.Stream()
	trigger.Stays(0, testbed.Idle)
	stop := trigger.Keep(testbed.Idle.Or(redisUnavailable))

	app.Redis.Kill()
	trigger.Await(redisUnavailable)
	app.Redis.Restart(t)
	trigger.Await(testbed.Idle)
	stop()
	if stream.Wakes() > 0 {
		t.Error("the stream woke the workload")
	}

	// KEDA would be slow to reopen a stream that ended with an error.
	pushed := time.Now()
	app.Push(testbed.JobOptions{})
	stream.AwaitWake(pushed)
}

// proxyHas checks the number of connections that are open through a proxy.
func proxyHas(proxy *testbed.Proxy, want func(open int) bool) func() error {
	return func() error {
		if open, _ := proxy.Connections(); !want(open) {
			return fmt.Errorf("%d connections are open", open)
		}
		return nil
	}
}
