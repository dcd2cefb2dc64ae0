package sidekiq

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

func TestDemandDoesNotDipWhileANewWorkerTakesJobs(t *testing.T) {
	r, q := newRig(t), queues("default")
	r.push("default", 20)
	r.expect(q, counts{waiting: 20})

	r.take("default", 5)
	if reading := r.read(q); !reading.AsOf.Before(reading.LastTake) {
		t.Error("jobs left with no worker in sight, and nothing is in doubt")
	}
	worker := r.start("a", "default")
	r.expect(q, counts{waiting: 15, running: 5})

	// A rate limiter keeps it from being full, and its beat is believed.
	r.beat(worker, "default")
	r.expect(q, counts{waiting: 15, running: 1})
}

func TestJobsThatABeatAlreadyShowsAreNotCountedTwice(t *testing.T) {
	r, q := newRig(t), queues("default")
	r.push("default", 2)
	r.read(q)
	r.take("default", 2)
	r.beat(r.start("a", "default"), "default", "default")
	r.expect(q, counts{running: 2})
}

func TestRunningIsTheHigherOfBusyAndTheWorkHash(t *testing.T) {
	r, q := newRig(t), queues("default")
	short, long := r.start("a", "default", "other"), r.start("b", "default")
	r.beat(short, "other")
	r.redis.HSet(short, "busy", "3")
	r.beat(long, "default", "default")
	r.redis.HSet(long, "busy", "0")
	r.expect(q, counts{running: 2 + 2})
}

func TestDeadProcessesCountForNothing(t *testing.T) {
	r, q := newRig(t), queues("default")
	killed, exited := r.start("killed", "default"), r.start("exited", "default")
	r.beat(killed, "default")
	r.beat(exited, "default")
	r.expect(q, counts{running: 2})

	r.redis.Del(killed)
	_, err := r.redis.SRem("processes", exited)
	r.must(err)
	r.redis.Del(exited + ":work")
	r.now = r.now.Add(twoBeats)
	r.expect(q, counts{})
	if silent := r.workers(r.read(q), true); len(silent) != 1 || silent[0].Host != "killed" {
		t.Errorf("silent workers: %v", silent)
	}

	r.beat(killed, "default")
	r.expect(q, counts{running: 1})
}

func TestJobsAgeIgnoresTheWorkersClock(t *testing.T) {
	for _, skew := range []time.Duration{-10 * time.Minute, 0, 10 * time.Minute} {
		r, q := newRig(t), queues("default")
		worker := r.start("a", "default")
		r.read(q)
		began, clock := r.now.Add(-90*time.Second), r.now.Add(skew)
		r.redis.HSet(worker, "busy", "1", "beat", score(clock))
		r.redis.HSet(worker+":work", "t", fmt.Sprintf(`{"queue":"default","run_at":%d}`, began.Add(skew).Unix()))
		j := r.worker(q).Jobs[0]
		if j.StartedAfter.After(began) || j.StartedBefore.Before(began) || j.StartedBefore.Sub(j.StartedAfter) > 3*time.Second {
			t.Errorf("with a clock %s off, a job that began at %s is given as %+v", skew, began, j)
		}
	}
}

func TestMalformedEntriesErrOnTheSideOfWork(t *testing.T) {
	r, q := newRig(t), queues("default")
	worker := r.start("a", "other")
	r.redis.HSet(worker, "info", "{not json", "busy", "1")
	r.redis.HSet(worker+":work", "t", "[]")
	_, err := r.redis.SAdd("processes", "not-a-hash")
	r.must(err)
	r.must(r.redis.Set("not-a-hash", "x"))
	_, err = r.redis.ZAdd("schedule", 1, "not a job")
	r.must(err)
	r.schedule("schedule", "default", 0, 1)
	r.expect(q, counts{due: 1})
	if w := r.worker(q); !w.ServesAnyQueue() || len(w.Jobs) != 1 {
		t.Errorf("got %+v, want a worker that may serve any queue, with one job", w)
	}
}

func TestKeyOfTheWrongTypeFailsOnlyItsOwnQuery(t *testing.T) {
	r := newRig(t)
	r.must(r.redis.Set("queue:bad", "x"))
	readings, err := r.source.Read(t.Context(), []scalers.Query{queues("bad"), queues("good")})
	r.must(err)
	if err := readings[0].Err; err == nil || !strings.Contains(err.Error(), `"queue:bad"`) || readings[1].Err != nil {
		t.Errorf("errors: %v and %v", err, readings[1].Err)
	}
}

func TestWrongPasswordSaysSo(t *testing.T) {
	for password, want := range map[string]string{"wrong": "wrong username or password", "": "a password is needed"} {
		r := newRig(t)
		r.redis.RequireAuth("right")
		r.source.config.Password = password
		if _, err := r.source.Read(t.Context(), []scalers.Query{queues("default")}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("password %q: got %v, want %q", password, err, want)
		}
	}
}

func TestDueJobsFollowEachQuerysLookahead(t *testing.T) {
	r := newRig(t)
	r.schedule("retry", "default", -time.Hour, 1)
	r.schedule("schedule", "default", 20*time.Second, 2)
	r.schedule("schedule", "default", 7*24*time.Hour, 4)
	r.schedule("schedule", "other", 0, 8)
	r.expect(scalers.Query{Queues: []string{"default"}, Lookahead: 30 * time.Second}, counts{due: 3})
	r.expect(queues("default"), counts{due: 1})
	// The `queues` set does not list a queue that has only scheduled jobs.
	r.expect(scalers.Query{Pattern: regexp.MustCompile("^oth")}, counts{due: 8})
}

func FuzzProcessEntries(f *testing.F) {
	f.Add(`{"hostname":"a","capsules":{"x":{"concurrency":2,"weights":{"q":0}}}}`, "3", `{"queue":"q","run_at":"12"}`, "99.5")
	f.Add(`{"queues":[1],"concurrency":-4}`, "-1", `{"run_at":1e300}`, "NaN")
	f.Add(`{}`, "", `{"run_at":1}`, "1e300")
	f.Fuzz(func(t *testing.T, info, concurrency, entry, beat string) {
		now := time.Now()
		p := &process{profile: parseProfile("h:1:n", info, concurrency)}
		p.observe(parseHeartbeat([]string{beat, "1", ""}), now)
		p.setWork([]string{entry})
		jobs := p.jobs()
		if p.host == "" || p.concurrency < 0 || len(jobs) != 1 || jobs[0].Count != 1 || jobs[0].StartedBefore.After(now) || jobs[0].StartedAfter.After(jobs[0].StartedBefore) {
			t.Errorf("profile %+v, jobs %+v", p.profile, jobs)
		}
	})
}
