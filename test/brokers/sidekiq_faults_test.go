package brokers

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/busyhold/busyhold/test/testbed"
)

// A sidekiqFleet is two pods, each with a worker that runs the job at its index.
type sidekiqFleet struct {
	trigger *testbed.Trigger
	workers [2]*testbed.Worker
	jobs    [2]*testbed.Job
}

// outliveSidekiq is [outlive] for a new fleet. Afterwards the workload must go to sleep.
func outliveSidekiq(t *testing.T, app *testbed.Sidekiq, metadata testbed.Metadata, fault func(*sidekiqFleet)) {
	f := &sidekiqFleet{}
	var pods []testbed.Pod
	for i := range f.workers {
		f.workers[i] = app.StartWorker(testbed.WorkerOptions{})
		pods = append(pods, testbed.Pod{Name: f.workers[i].Host})
	}
	f.trigger = testbed.StartWorkload(t, pods, app.Metadata(), fiveJobsAPod, metadata)
	// The doubt that follows a start would hide a wrong answer.
	f.trigger.Await(testbed.Idle)
	for range f.jobs {
		job := app.Push(testbed.JobOptions{})
		host := job.AwaitStart()
		f.jobs[slices.IndexFunc(f.workers[:], func(w *testbed.Worker) bool { return w.Host == host })] = job
	}

	outlive(f.trigger, sidekiqSettles, func() {
		for _, worker := range f.workers {
			worker.AwaitReport("busy", "1")
		}
		fault(f)
	})

	for _, job := range f.jobs {
		job.Finish()
	}
	f.trigger.Await(testbed.Idle)
}

// Redis comes back empty, so it shows no workers until their next heartbeat.
func TestSidekiqJobsOutliveAKilledRedis(t *testing.T) {
	t.Parallel()
	for _, version := range testbed.SidekiqVersions {
		t.Run(fmt.Sprint("sidekiq", version), func(t *testing.T) {
			t.Parallel()
			app := testbed.NewSidekiq(t, version)
			outliveSidekiq(t, app, nil, func(f *sidekiqFleet) {
				app.Redis.Kill()
				f.trigger.Await(unavailable)
				app.Redis.Restart(t)
			})
		})
	}
}

func TestSidekiqJobsOutliveARedisRestartBetweenTwoPolls(t *testing.T) {
	t.Parallel()
	app := testbed.NewSidekiq(t, 8)
	outliveSidekiq(t, app, nil, func(*sidekiqFleet) { app.Redis.Restart(t) })
}

// Behind a proxy that keeps its clients connected, a restart looks the same.
func TestSidekiqJobsOutliveAFlushedRedis(t *testing.T) {
	t.Parallel()
	app := testbed.NewSidekiq(t, 8)
	outliveSidekiq(t, app, nil, func(f *sidekiqFleet) {
		// The doubt that follows a touch of the queue would hide a wrong answer.
		f.trigger.Stays(app.Heartbeat(), bothPodsKept)
		app.Redis.Do(t, "flushall")
	})
}

func TestSidekiqJobsOutliveALoadingRedis(t *testing.T) {
	t.Parallel()
	// Loading takes 0.1 s a key, and Redis answers between keys.
	app := testbed.NewSidekiq(t, 8, "key-load-delay 100000", "loading-process-events-interval-bytes 1024", "rdbcompression no")
	outliveSidekiq(t, app, nil, func(f *sidekiqFleet) {
		ballast := []any{"mset"}
		for i := range 1000 {
			ballast = append(ballast, i, strings.Repeat("x", 1024))
		}
		app.Redis.Do(t, ballast...)
		app.Redis.Do(t, "save")
		app.Redis.Restart(t)
		f.trigger.Await(testbed.Fails(codes.Unavailable, "LOADING"))
		app.Redis.Do(t, "config", "set", "key-load-delay", 0)
	})
}

func TestSidekiqJobsOutliveAPausedRedis(t *testing.T) {
	t.Parallel()
	app := testbed.NewSidekiq(t, 7)
	outliveSidekiq(t, app, nil, func(f *sidekiqFleet) {
		// Heartbeats stall, and reads go on.
		app.Redis.Do(t, "client", "pause", testbed.Patience.Milliseconds(), "write")
		f.trigger.Stays(app.Heartbeat(), bothPodsKept)
		app.Redis.Do(t, "client", "unpause")

		app.Redis.Signal(syscall.SIGSTOP)
		f.trigger.Await(unavailable)
		app.Redis.Signal(syscall.SIGCONT)
	})
}

func TestSidekiqJobsOutliveABadNetwork(t *testing.T) {
	t.Parallel()
	app := testbed.NewSidekiq(t, 6)
	proxy := testbed.StartProxy(t, app.Redis.Addr)
	outliveSidekiq(t, app, testbed.Metadata{"url": "redis://" + proxy.Addr}, func(f *sidekiqFleet) {
		proxy.Delay(50 * time.Millisecond)
		f.trigger.Stays(3*time.Second, bothPodsKept)
		proxy.Delay(0)

		resetThrice(t, proxy)

		proxy.BlackHole(true)
		f.trigger.Await(unavailable)
		proxy.BlackHole(false)
	})
}

func TestSidekiqJobsOutliveASentinelFailover(t *testing.T) {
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
			outliveSidekiq(t, app, metadata, func(f *sidekiqFleet) {
				failOver(t, app)
				app.Sentinel.AwaitOutput(t, `\+switch-master`)
				app.Redis = replica

				// Only the new master has these.
				for range 20 {
					app.Push(testbed.JobOptions{Queue: "mail"})
				}
				f.trigger.Await(testbed.AtLeast(20))
				replica.Do(t, "del", "queue:mail")
			})
		})
	}
}

func TestSidekiqJobsOutliveARotatedPassword(t *testing.T) {
	t.Parallel()
	app := testbed.NewSidekiq(t, 8, "user scaler on >before ~* +@all")
	outliveSidekiq(t, app, testbed.Metadata{"username": "scaler", "passwordFromEnv": "before"}, func(f *sidekiqFleet) {
		app.Redis.Do(t, "acl", "setuser", "scaler", "<before", ">after")
		app.Redis.Do(t, "client", "kill", "user", "scaler")
		f.trigger.Await(testbed.Fails(codes.Unavailable, "password"))
		// After an error, KEDA reads the Secret again.
		f.trigger.Set("passwordFromEnv", "after")
	})
}

// Believing a slow clock would make a new job overdue.
func TestSidekiqJobsOutliveAClockThatIsTenMinutesOff(t *testing.T) {
	t.Parallel()
	for name, clockError := range map[string]time.Duration{"ahead": 10 * time.Minute, "behind": -10 * time.Minute} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app := testbed.NewSidekiq(t, 8)
			app.ClockError = clockError
			outliveSidekiq(t, app, testbed.Metadata{"protectUntil": "5m"}, func(f *sidekiqFleet) {
				beat, err := app.Redis.Client.HGet(t.Context(), f.workers[0].Identity, "beat").Float64()
				if off := time.Until(time.Unix(int64(beat), 0)); err != nil || (off-clockError).Abs() > testbed.Patience {
					t.Fatalf("the worker's clock is off by %v, want %v: %v", off, clockError, err)
				}
			})
		})
	}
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
	stop := trigger.Keep(testbed.Idle.Or(unavailable))

	app.Redis.Kill()
	trigger.Await(unavailable)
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
