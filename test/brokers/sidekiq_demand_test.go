package brokers

import (
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/sidekiq"
	"github.com/busyhold/busyhold/test/testbed"
)

var tenJobsAPod = testbed.Metadata{"jobsPerPod": "10"}

// podsOfTen is met by an active reading that asks for at most so many pods of ten jobs.
func podsOfTen(most int) testbed.Condition {
	return testbed.Condition{Name: fmt.Sprintf("active with at most %d pods", most), Met: func(r testbed.Reading) bool {
		return testbed.Active.Met(r) && r.Value <= float64(10*most)
	}}
}

func TestSidekiqJobsScheduledAheadAskForNoPodsWhileOneProcessKeepsUp(t *testing.T) {
	t.Parallel()
	app := testbed.NewSidekiq(t, 8)
	app.StartWorker(testbed.WorkerOptions{Threads: 10})
	trigger := testbed.StartBusyhold(t).Trigger(t, app.Metadata(), tenJobsAPod)
	// Sidekiq moves due jobs in bursts, which really do wait for a moment.
	const seconds, bursts = 40, 4
	tooMany := 0
	for range seconds {
		for range 20 {
			app.Push(testbed.JobOptions{At: time.Now().Add(25 * time.Second), Takes: time.Millisecond})
		}
		trigger.Await(testbed.Active)
		trigger.Stays(800*time.Millisecond, testbed.Active)
		if !podsOfTen(3).Met(trigger.Read()) {
			tooMany++
		}
	}
	if tooMany > bursts {
		t.Errorf("%d of %d readings asked for more than three pods", tooMany, seconds)
	}
}

func TestSidekiqDueJobsCountForTheirOwnQueueHoweverMany(t *testing.T) {
	t.Parallel()
	app, busyhold := testbed.NewSidekiq(t, 8), testbed.StartBusyhold(t)
	var retries []redis.Z
	for i := range 22_500 {
		queue := "second"
		if i < 2500 {
			queue = "first"
		}
		job := fmt.Sprintf(`{"class":"TestJob","args":[%d],"queue":%q,"jid":"%024x","error_message":"%0200d"}`, i, queue, i, 0)
		retries = append(retries, redis.Z{Score: float64(1 + i/1000), Member: job})
	}
	if err := app.Redis.Client.ZAdd(t.Context(), "retry", retries...).Err(); err != nil {
		t.Fatal(err)
	}
	busyhold.Trigger(t, app.Metadata(), testbed.Metadata{"queues": "third"}).Keep(testbed.Idle)
	busyhold.Trigger(t, app.Metadata(), testbed.Metadata{"queues": "first"}).Await(testbed.Value(2500))
	busyhold.Trigger(t, app.Metadata(), testbed.Metadata{"queues": "second"}).Await(testbed.Value(20_000))
}

func TestSidekiqJobsBehindALimiterStopAskingForPods(t *testing.T) {
	eachSidekiq(t, func(t *testing.T, app *testbed.Sidekiq, busyhold *testbed.Busyhold) {
		app.StartWorker(testbed.WorkerOptions{Threads: 10, TakesNothing: true})
		for range 300 {
			app.Push(testbed.JobOptions{})
		}
		trigger := busyhold.Trigger(t, app.Metadata(), tenJobsAPod)
		trigger.Stays(0, testbed.Value(300))
		trigger.Await(podsOfTen(1))
	})
}

func TestSidekiqQueueThatLimitFetchPausedAsksForNoPods(t *testing.T) {
	t.Parallel()
	app := testbed.NewSidekiq(t, 8, leastRights)
	app.Redis.Do(t, "set", "limit_fetch:pause:default", "1")
	app.Push(testbed.JobOptions{})
	app.Push(testbed.JobOptions{At: time.Now()})
	trigger := testbed.StartBusyhold(t).Trigger(t, app.Metadata(), asScaler)
	trigger.Stays(time.Second, testbed.Idle)
	app.Redis.Do(t, "del", "limit_fetch:pause:default")
	trigger.Await(testbed.Value(2))
}

// Sidekiq Pro is not public, so the test writes the keys that its super_fetch leaves.
func TestSidekiqJobsThatADeadReliableFetcherHeldAskForOnePod(t *testing.T) {
	t.Parallel()
	app := testbed.NewSidekiq(t, 8, leastRights)
	const identity, private = "pod:1:x", "queue:sq|pod:1:x|default"
	app.Redis.Do(t, "sadd", "super_processes", identity)
	app.Redis.Do(t, "sadd", identity+":super_queues", private)
	app.Redis.Do(t, "lpush", private, "{}", "{}", "{}")
	trigger := testbed.StartBusyhold(t).Trigger(t, app.Metadata(), asScaler, tenJobsAPod)
	trigger.Await(podsOfTen(1))
	app.Redis.Do(t, "del", private)
	trigger.Await(testbed.Idle)
}

func TestSidekiqJobsTakenAreCountedWhileOthersArrive(t *testing.T) {
	eachSidekiq(t, func(t *testing.T, app *testbed.Sidekiq, _ *testbed.Busyhold) {
		source := sidekiq.New(sidekiq.Config{Addrs: []string{app.Redis.Addr}})
		defer source.Close()
		var jobs []*testbed.Job
		// pushAndRead returns the queue, and how many of the jobs have really left it.
		pushAndRead := func(n int) (scalers.Queue, int) {
			for range n {
				jobs = append(jobs, app.Push(testbed.JobOptions{Takes: 100 * time.Millisecond}))
			}
			readings, err := source.Read(t.Context(), []scalers.Query{{Queues: []string{"default"}}})
			if err != nil || readings[0].Err != nil {
				t.Fatal(err, readings)
			}
			return readings[0].Queues[0], len(jobs) - readings[0].Queues[0].Waiting
		}
		start := time.Now()
		q, left := pushAndRead(400)
		if q.Oldest.Sub(start).Abs() > time.Since(start)+time.Millisecond {
			t.Errorf("the first job came at %v, and is dated %v", start, q.Oldest)
		}
		app.StartWorker(testbed.WorkerOptions{Threads: 2})
		testbed.Eventually(t, testbed.Patience, "200 jobs to be taken", func() error {
			if q, left = pushAndRead(5); left < 200 {
				return fmt.Errorf("%d were", left)
			}
			return nil
		})
		if q.Taken < left*9/10 || q.Taken > left*11/10 {
			t.Errorf("%d jobs were taken, and %d counted", left, q.Taken)
		}
	})
}
