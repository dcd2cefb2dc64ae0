package celery

import (
	"encoding/base64"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/busyhold/busyhold/scalers"
)

// A clock is moved by the test, and read by a subscription's goroutine too.
type clock struct{ elapsed atomic.Int64 }

var epoch = time.Unix(1_800_000_000, 0)

func (c *clock) now() time.Time         { return epoch.Add(time.Duration(c.elapsed.Load())) }
func (c *clock) pass(d time.Duration)   { c.elapsed.Add(int64(d)) }
func (c *clock) seconds() (now float64) { return c.now().Sub(epoch).Seconds() }

// A rig is a source over an embedded Redis.
type rig struct {
	clock
	t      *testing.T
	redis  *miniredis.Miniredis
	source *source
}

func newRig(t *testing.T, config RedisConfig) *rig {
	r := &rig{t: t, redis: miniredis.RunT(t)}
	config.Addrs = []string{r.redis.Addr()}
	r.source = newSource(newRedisBroker(config, r.now), r.now)
	t.Cleanup(func() { must(t, r.source.Close()) })
	return r
}

// try lets half a second pass, and reads the queues.
func (r *rig) try(queues ...string) scalers.Reading {
	r.pass(500 * time.Millisecond)
	readings, err := r.source.Read(r.t.Context(), []scalers.Query{{Queues: queues}})
	if err != nil {
		return scalers.Reading{Err: err}
	}
	return readings[0]
}

func (r *rig) read(queues ...string) scalers.Reading {
	r.t.Helper()
	got := r.try(queues...)
	must(r.t, got.Err)
	return got
}

// await repeats a reading of the default queue until it passes a test, since events arrive in their own time.
func (r *rig) await(what string, holds func(scalers.Reading) bool) scalers.Reading {
	r.t.Helper()
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(time.Millisecond) {
		r.pass(-499 * time.Millisecond)
		got := r.try("celery")
		if holds(got) {
			return got
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("never saw %s: %+v", what, got)
		}
	}
}

func (r *rig) push(key string) {
	_, err := r.redis.Lpush(key, "task")
	must(r.t, err)
}

// pushAndTake leaves the list as it was.
func (r *rig) pushAndTake(key string) {
	r.push(key)
	_, err := r.redis.Pop(key)
	must(r.t, err)
}

// hold does what a worker does on taking a task.
func (r *rig) hold(tag, arguments string, via route) {
	_, err := r.redis.ZAdd("unacked_index", 1, tag)
	must(r.t, err)
	r.redis.HSet("unacked", tag, fmt.Sprintf(`[{"body": %q}, %q, %q]`, arguments, via.exchange, via.key))
}

// beatOf is a heartbeat as Celery 5.6 sends it.
func beatOf(node string, active int) string {
	return fmt.Sprintf(`{"hostname": %q, "utcoffset": 0, "pid": 1, "clock": 7, "freq": 2.0, "active": %d, "processed": 5, `+
		`"loadavg": [0.5, 0.4, 0.3], "sw_ident": "py-celery", "sw_ver": "5.6.3", "sw_sys": "Linux", "timestamp": 1800000000.5, "type": "worker-heartbeat"}`, node, active)
}

func inEnvelope(body string) string {
	return fmt.Sprintf(`{"body": %q, "content-encoding": "utf-8", "content-type": "application/json", "headers": {"hostname": "celery@a"}, `+
		`"properties": {"delivery_mode": 1, "delivery_info": {"exchange": "celeryev", "routing_key": "worker.heartbeat"}, "body_encoding": "base64"}}`,
		base64.StdEncoding.EncodeToString([]byte(body)))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func running(workers ...*scalers.Worker) (tasks int) {
	for _, w := range workers {
		for _, job := range w.Jobs {
			tasks += job.Count
		}
	}
	return tasks
}
