package sidekiq

import (
	"maps"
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

func TestSilentWorkerMayHoldAJobUnlessItWasIdleOrQuiet(t *testing.T) {
	passJob := func(r *rig) {
		r.push("default", 1)
		r.take("default", 1)
	}
	for name, c := range map[string]struct {
		before, after func(r *rig, worker string)
		want          bool
	}{
		"idle":                       {},
		"busy":                       {before: func(r *rig, worker string) { r.beat(worker, "default") }, want: true},
		"took a job and never beat":  {before: func(r *rig, _ string) { passJob(r) }, want: true},
		"took a job while silent":    {after: func(r *rig, _ string) { passJob(r) }, want: true},
		"leaves a later job to wait": {after: func(r *rig, _ string) { r.push("default", 1) }},
		"busy, but was told to stop": {before: func(r *rig, worker string) {
			r.redis.HSet(worker, "quiet", "true")
			r.beat(worker, "default")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r, q := newRig(t), queues("default")
			worker := r.start("a", "default")
			r.settle(q, worker)
			if c.before != nil {
				c.before(r, worker)
			}
			r.expire(worker)
			for range 10 {
				r.read(q)
			}
			if c.after != nil {
				c.after(r, worker)
			}
			silent := r.read(q).SilentWorkers
			if len(silent) != 1 || silent[0].ID != worker || silent[0].Host != "a" || silent[0].MayHoldJob != c.want {
				t.Errorf("got %+v, want one with MayHoldJob %v", silent, c.want)
			}
		})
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
			if silent := r.read(q).SilentWorkers; len(silent) != 1 || !silent[0].MayHoldJob {
				t.Fatalf("after pruning and a reconnect: %+v", silent)
			}
			if silent := r.read(queues("other")).SilentWorkers; len(silent) != 0 {
				t.Errorf("another queue has %+v", silent)
			}
			end(r, worker)
			if silent := r.read(q).SilentWorkers; len(silent) != 0 {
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
	if silent := r.read(q).SilentWorkers; len(silent) != 0 {
		t.Errorf("silent: %+v", silent)
	}
}

func TestOnlySoManyPrunedWorkersAreRemembered(t *testing.T) {
	r, q := newRig(t), queues("default")
	for i := range maxPruned + 5 {
		r.start(strconv.Itoa(i), "default")
	}
	r.read(q)
	r.redis.FlushAll()
	if n := len(r.read(q).SilentWorkers); n != maxPruned {
		t.Errorf("%d are remembered, want %d", n, maxPruned)
	}
}

func TestClientsAreTheHostsOfAllLiveProcesses(t *testing.T) {
	r, q := newRig(t), queues("default")
	r.start("a", "default")
	other := r.start("b", "other")
	before := r.read(q).Clients
	r.expire(other)
	r.read(q)
	if after := r.read(q).Clients; !maps.Equal(after, map[string]bool{"a": true}) {
		t.Errorf("after b expired: %v", after)
	}
	if !maps.Equal(before, map[string]bool{"a": true, "b": true}) {
		t.Errorf("the earlier snapshot has %v", before)
	}
}

func TestDoubtIsAboutOneHeartbeatOldUntilBeatsStop(t *testing.T) {
	r, q := newRig(t), queues("default")
	worker := r.start("a", "default")
	r.settle(q, worker)
	oldestDoubt := func(reads int, beating bool) (oldest time.Duration) {
		for i := range reads {
			if beating && i%20 == 0 {
				r.beat(worker)
			}
			r.push("default", 1)
			r.take("default", 1)
			w := r.read(q).Workers[0]
			if !w.Unsure || w.UnsureSince.IsZero() {
				t.Fatalf("under steady traffic: %+v", w)
			}
			oldest = max(oldest, r.now.Sub(w.UnsureSince))
		}
		return oldest
	}
	if age := oldestDoubt(100, true); age < 10*time.Second || age > 12*time.Second {
		t.Errorf("with a beat every 10s, doubt got %s old", age)
	}
	if age := oldestDoubt(60, false); age < 40*time.Second {
		t.Errorf("40s after the last beat, doubt is %s old", age)
	}
}
