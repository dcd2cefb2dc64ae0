package sidekiq

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/busyhold/busyhold/scalers"
)

// A rig is a source over an embedded Redis, with a clock that the test moves.
type rig struct {
	t      testing.TB
	redis  *miniredis.Miniredis
	source *source
	now    time.Time
	beats  int
}

func newRig(t testing.TB) *rig {
	r := &rig{t: t, redis: miniredis.RunT(t), now: time.Unix(1_800_000_000, 0)}
	r.source = newSource(Config{Addrs: []string{r.redis.Addr()}}, func() time.Time {
		r.now = r.now.Add(time.Microsecond)
		return r.now
	})
	t.Cleanup(func() { r.must(r.source.Close()) })
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func queues(names ...string) scalers.Query { return scalers.Query{Queues: names} }

// read lets half a second pass, and reads one query.
func (r *rig) read(q scalers.Query) scalers.Reading {
	r.t.Helper()
	r.now = r.now.Add(500 * time.Millisecond)
	readings, err := r.source.Read(r.t.Context(), []scalers.Query{q})
	r.must(err)
	r.must(readings[0].Err)
	return readings[0]
}

// start registers an idle process with five threads, and returns its identity.
func (r *rig) start(host string, queues ...string) string {
	identity := host + ":1:" + strconv.Itoa(r.beats)
	info, err := json.Marshal(struct {
		Hostname    string   `json:"hostname"`
		Concurrency int      `json:"concurrency"`
		Queues      []string `json:"queues"`
	}{host, 5, queues})
	r.must(err)
	_, err = r.redis.SAdd("processes", identity)
	r.must(err)
	r.redis.HSet(identity, "info", string(info), "quiet", "false")
	r.beat(identity)
	return identity
}

// beat reports one running job for each of the queues.
func (r *rig) beat(identity string, running ...string) {
	r.beats++
	r.redis.HSet(identity, "beat", fmt.Sprintf("%d.%06d", r.now.Unix(), r.beats), "busy", strconv.Itoa(len(running)))
	r.redis.Del(identity + ":work")
	for i, queue := range running {
		r.redis.HSet(identity+":work", strconv.Itoa(i), fmt.Sprintf(`{"queue":%q,"payload":"{}","run_at":%d}`, queue, r.now.Unix()))
	}
}

// settle has idle processes beat until nothing is in doubt.
func (r *rig) settle(q scalers.Query, identities ...string) {
	r.t.Helper()
	r.read(q)
	for range 2 {
		r.now = r.now.Add(11 * time.Second)
		for _, identity := range identities {
			r.beat(identity)
		}
		r.read(q)
	}
	if reading := r.read(q); r.inDoubt(reading) {
		r.t.Fatalf("still in doubt after two idle beats: %+v", reading)
	}
}

func (r *rig) push(queue string, n int) {
	for range n {
		_, err := r.redis.Lpush("queue:"+queue, "{}")
		r.must(err)
	}
	_, err := r.redis.SAdd("queues", queue)
	r.must(err)
}

func (r *rig) take(queue string, n int) {
	for range n {
		_, err := r.redis.Pop("queue:" + queue)
		r.must(err)
	}
}

func (r *rig) schedule(set, queue string, in time.Duration, n int) {
	for range n {
		r.beats++
		_, err := r.redis.ZAdd(set, seconds(r.now.Add(in)), fmt.Sprintf(`{"queue":%q,"jid":"%d"}`, queue, r.beats))
		r.must(err)
	}
}

// workers returns the reading's workers that serve one of its queues, and are silent or not.
func (r *rig) workers(reading scalers.Reading, silent bool) []*scalers.Worker {
	return slices.DeleteFunc(reading.Roster.FindWithAnyQueue(reading.Queues, nil), func(w *scalers.Worker) bool {
		return r.now.After(w.NextBy) != silent
	})
}

// worker reads a query that has one worker.
func (r *rig) worker(q scalers.Query) *scalers.Worker {
	r.t.Helper()
	workers := r.workers(r.read(q), false)
	if len(workers) != 1 {
		r.t.Fatalf("there are %d workers", len(workers))
	}
	return workers[0]
}

func mayHaveTaken(w *scalers.Worker, reading scalers.Reading) bool {
	return w.Taking && w.AsOf.Before(reading.LastTake)
}

// inDoubt reports whether the reading's dates leave room for a job that it does not show.
func (r *rig) inDoubt(reading scalers.Reading) bool {
	return reading.AsOf.Before(reading.LastTake) || r.now.Before(reading.CompleteAt) ||
		slices.ContainsFunc(r.workers(reading, false), func(w *scalers.Worker) bool { return mayHaveTaken(w, reading) })
}

// passJob has a job pushed and taken between two reads.
func (r *rig) passJob(queue string) {
	r.push(queue, 1)
	r.take(queue, 1)
}

type counts struct{ waiting, due, running int }

func (r *rig) expect(q scalers.Query, want counts) {
	r.t.Helper()
	reading := r.read(q)
	got := counts{due: reading.MaybeDue}
	for _, queue := range reading.Queues {
		got = counts{got.waiting + queue.Waiting, got.due + queue.Due, got.running + queue.Running}
	}
	if got != want {
		r.t.Fatalf("got %+v, want %+v", got, want)
	}
}
