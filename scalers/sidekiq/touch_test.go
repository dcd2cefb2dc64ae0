package sidekiq

import (
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2/server"

	"github.com/busyhold/busyhold/scalers"
)

// unsure reads the query, and reports whether the roster's nth worker may have a job that it has not reported.
func (r *rig) unsure(q scalers.Query, n int) bool {
	reading := r.read(q)
	return mayHaveTaken(reading.Roster.All()[n], reading)
}

func TestJobTakenBetweenTwoReadsLeavesTheWorkerUnsureForTwoBeats(t *testing.T) {
	r, q := newRig(t), queues("default")
	worker := r.start("a", "default")
	r.settle(q, worker)

	r.passJob("default")
	r.read(q)
	for beats, want := range []bool{true, true, false} {
		if got := r.unsure(q, 0); got != want {
			t.Fatalf("after %d beats: unsure = %v, want %v", beats, got, want)
		}
		r.beat(worker)
	}
}

func TestBeatThatMayPrecedeATouchDoesNotCount(t *testing.T) {
	r, q := newRig(t), queues("default")
	worker := r.start("a", "default")
	r.settle(q, worker)

	r.beat(worker)
	r.passJob("default")
	r.read(q)
	r.beat(worker)
	if !r.unsure(q, 0) {
		t.Error("the worker is called idle after one beat since the touch")
	}
}

func TestTouchOfAnotherQueueIsIgnored(t *testing.T) {
	r, q := newRig(t), queues("default")
	r.settle(q, r.start("a", "default", "sidekiq-alive-a"))
	r.passJob("sidekiq-alive-a")
	if reading := r.read(q); r.inDoubt(reading) {
		t.Errorf("in doubt: %+v", reading)
	}
}

func TestQuietWorkerTakesNothingButItsJobsCount(t *testing.T) {
	r, q := newRig(t), queues("default")
	for _, spelling := range []string{"true", "1"} {
		worker := r.start(spelling, "default")
		r.redis.HSet(worker, "quiet", spelling)
		r.beat(worker, "default")
	}
	for _, w := range r.read(q).Roster.All() {
		if w.Taking {
			t.Errorf("quiet worker: %+v", w)
		}
	}
	r.expect(q, counts{running: 2})
}

func TestReconnectPutsEverythingInDoubt(t *testing.T) {
	r, q := newRig(t), queues("default")
	r.settle(q, r.start("a", "default"))
	r.redis.Close()
	r.redis.FlushAll()
	r.must(r.redis.Restart())
	if reading := r.read(q); !r.now.Before(reading.CompleteAt) {
		t.Errorf("a restart between two reads went unnoticed: %+v", reading)
	}
}

func TestHeartbeatThatRedisLosesPutsEverythingInDoubt(t *testing.T) {
	for name, c := range map[string]struct {
		event func(r *rig, worker string)
		doubt bool
	}{
		"flushed": {func(r *rig, _ string) { r.redis.FlushAll() }, true},
		"evicted": {func(r *rig, worker string) { r.redis.Del(worker) }, true},
		"only the set evicted": {func(r *rig, worker string) {
			r.beat(worker, "default")
			r.redis.Del("processes")
		}, true},
		"expired": {func(r *rig, worker string) {
			r.now = r.now.Add(time.Minute)
			r.redis.Del(worker)
		}, false},
		"signed off": {func(r *rig, worker string) {
			_, err := r.redis.SRem("processes", worker)
			r.must(err)
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			r, q := newRig(t), queues("default")
			worker := r.start("a", "default")
			r.settle(q, worker)

			c.event(r, worker)
			if got := r.read(q).CompleteAt.After(r.now); got != c.doubt {
				t.Errorf("recovering = %v, want %v", got, c.doubt)
			}
			r.read(q)
			r.now = r.now.Add(twoBeats)
			if r.read(q).CompleteAt.After(r.now) {
				t.Error("the doubt outlasts two beats")
			}
		})
	}
}

func TestWithoutWatchZeroHasToLastTwoBeats(t *testing.T) {
	r, q := newRig(t), queues("default")
	r.redis.Server().SetPreHook(func(peer *server.Peer, command string, _ ...string) bool {
		refuse := strings.EqualFold(command, "watch")
		if refuse {
			peer.WriteError("ERR unknown command 'watch'")
		}
		return refuse
	})
	busy, idle := r.start("a", "default"), r.start("b", "default")
	r.settle(q, busy, idle)

	for range 3 {
		r.beat(busy, "default")
		r.beat(idle)
		if !r.unsure(q, 1) {
			t.Fatal("a worker is called idle while jobs may be flowing unseen")
		}
	}
	r.beat(busy)
	r.settle(q, busy, idle)
}

func TestSleepingWorkloadTakesNoConnectionToWatch(t *testing.T) {
	r := newRig(t)
	r.start("a", "other")
	r.read(scalers.Query{Queues: []string{"first"}, Fresh: true})
	r.read(scalers.Query{Queues: []string{"second"}, Fresh: true})
	r.read(queues("first"))
	if n := r.redis.TotalConnectionCount(); n != 1 {
		t.Errorf("%d connections were opened", n)
	}
}
