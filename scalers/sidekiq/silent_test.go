package sidekiq

import (
	"strconv"
	"testing"
	"time"
)

// expire lets a minute pass without a beat, after which Redis drops the hashes.
func (r *rig) expire(identity string) {
	for range 2 * 60 {
		r.read(queues("default"))
	}
	r.redis.Del(identity)
	r.redis.Del(identity + ":work")
}

func (r *rig) leave(identity string) {
	_, err := r.redis.SRem("processes", identity)
	r.must(err)
}

func TestSilentWorkerShowsWhetherItMayHoldAJob(t *testing.T) {
	passJob := func(r *rig, _ string) { r.passJob("default") }
	nothing := func(*rig, string) {}
	for name, c := range map[string]struct {
		before, after func(r *rig, worker string)
		want          bool
	}{
		"idle":                      {nothing, nothing, false},
		"busy":                      {func(r *rig, worker string) { r.beat(worker, "default") }, nothing, true},
		"took a job and never beat": {passJob, nothing, true},
		"took a job while silent":   {nothing, passJob, true},
	} {
		t.Run(name, func(t *testing.T) {
			r, q := newRig(t), queues("default")
			worker, survivor := r.start("a", "default"), r.start("b", "other")
			r.settle(q, worker, survivor)
			c.before(r, worker)
			for range 8 {
				r.now = r.now.Add(10 * time.Second)
				r.beat(survivor)
				r.read(q)
			}
			r.redis.Del(worker)
			c.after(r, worker)
			reading := r.read(q)
			silent := r.workers(reading, true)
			if len(silent) != 1 || silent[0].ID != worker || silent[0].Host != "a" || reading.Queues[0].Running > 0 {
				t.Fatalf("got %+v in %+v", silent, reading)
			}
			if got := len(silent[0].Jobs) > 0 || mayHaveTaken(silent[0], reading); got != c.want {
				t.Errorf("may hold a job: %v, want %v", got, c.want)
			}
		})
	}
}

func TestOutageDoesNotCountAgainstAWorkerNorReviveASilentOne(t *testing.T) {
	r, q := newRig(t), queues("default")
	dead := r.start("dead", "default")
	r.beat(dead, "default")
	r.expire(dead)
	r.beat(r.start("live", "default"), "default")
	r.expect(q, counts{running: 1})

	r.redis.Close()
	r.redis.FlushAll()
	r.now = r.now.Add(time.Hour)
	r.must(r.redis.Restart())
	r.expect(q, counts{running: 1})
	r.now = r.now.Add(twoBeats)
	r.expect(q, counts{})

	r.redis.Close()
	r.must(r.redis.Restart())
	r.expect(q, counts{})
}

func TestMemberThatHadNoHeartbeatWhenFoundIsOlderThanAnyThatHad(t *testing.T) {
	r := newRig(t)
	r.redis.Del(r.start("a", "default"))
	r.start("a", "default")
	workers := r.read(queues("default")).Roster.All()
	if dead, live := workers[0], workers[1]; !r.now.After(dead.NextBy) || !dead.LastHeard.IsZero() || !live.FirstHeard.After(dead.FirstHeard) {
		t.Errorf("got %+v and %+v", dead, live)
	}
}

func TestSilentWorkerIsRememberedUntilItReportsOrADayHasPassed(t *testing.T) {
	for name, end := range map[string]func(*rig, string){
		"reports": func(r *rig, worker string) {
			_, err := r.redis.SAdd("processes", worker)
			r.must(err)
			r.beat(worker)
		},
		"a day": func(r *rig, _ string) { r.now = r.now.Add(rememberSilentFor) },
	} {
		t.Run(name, func(t *testing.T) {
			r, q := newRig(t), queues("default")
			worker := r.start("a", "default")
			r.beat(worker, "default")
			r.expire(worker)
			r.leave(worker)
			r.redis.Close()
			r.must(r.redis.Restart())
			if silent := r.workers(r.read(q), true); len(silent) != 1 || len(silent[0].Jobs) != 1 {
				t.Fatalf("after pruning and a reconnect: %+v", silent)
			}
			if silent := r.workers(r.read(queues("other")), true); len(silent) != 0 {
				t.Errorf("another queue has %+v", silent)
			}
			end(r, worker)
			if silent := r.workers(r.read(q), true); len(silent) != 0 {
				t.Errorf("still silent: %+v", silent)
			}
		})
	}
}

func TestWorkerThatSignsOffIsNotSilent(t *testing.T) {
	r, q := newRig(t), queues("default")
	worker := r.start("a", "default")
	r.beat(worker, "default")
	r.read(q)
	r.leave(worker)
	r.redis.Del(worker + ":work")
	if workers := r.read(q).Roster.All(); len(workers) != 0 {
		t.Errorf("workers: %+v", workers)
	}
}

func TestOnlySoManyPrunedWorkersAreRemembered(t *testing.T) {
	r, q := newRig(t), queues("default")
	for i := range maxPruned + 5 {
		r.start(strconv.Itoa(i), "default")
	}
	r.read(q)
	r.redis.FlushAll()
	if n := len(r.read(q).Roster.All()); n != maxPruned {
		t.Errorf("%d are remembered, want %d", n, maxPruned)
	}
}

func TestRosterIsSharedUntilAProcessChanges(t *testing.T) {
	r, q := newRig(t), queues("default")
	worker := r.start("a", "other")
	before := r.read(q).Roster
	if r.read(q).Roster != before {
		t.Error("nothing changed, and the roster is another")
	}
	r.beat(worker, "other")
	if after := r.read(q).Roster; len(after.All()[0].Jobs) != 1 || len(before.All()[0].Jobs) != 0 {
		t.Errorf("the worker was %+v, and is %+v", before.All()[0], after.All()[0])
	}
}
