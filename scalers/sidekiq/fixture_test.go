package sidekiq

import (
	"encoding/json"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/busyhold/busyhold/scalers"
)

// A capture is every key of a real Sidekiq's Redis, with what its own API reported.
type capture struct {
	CapturedAt float64
	Expected   struct {
		Enqueued, BusyByQueue, BusyByHost, ConcurrencyByHost map[string]int
		Scheduled, Retries                                   int
	}
	Keys []struct {
		Key, Type string
		Value     json.RawMessage
	}
}

func decode[T any](r *rig, data []byte) (value T) {
	r.must(json.Unmarshal(data, &value))
	return value
}

func (r *rig) load(version, prefix string) capture {
	data, err := os.ReadFile("testdata/sidekiq-" + version + ".json")
	r.must(err)
	c := decode[capture](r, data)
	r.now = time.Unix(int64(c.CapturedAt), 0)
	for _, k := range c.Keys {
		key := prefix + k.Key
		switch k.Type {
		case "set":
			_, err = r.redis.SAdd(key, decode[[]string](r, k.Value)...)
		case "list":
			_, err = r.redis.Push(key, decode[[]string](r, k.Value)...)
		case "hash":
			for field, value := range decode[map[string]string](r, k.Value) {
				r.redis.HSet(key, field, value)
			}
		case "zset":
			for _, z := range decode[[]struct {
				Member string
				Score  float64
			}](r, k.Value) {
				_, err = r.redis.ZAdd(key, z.Score, z.Member)
				r.must(err)
			}
		}
		r.must(err)
	}
	return c
}

func TestCountsAgreeWithSidekiqsOwnAPI(t *testing.T) {
	for _, tc := range []struct{ version, prefix string }{{"6.4.1", ""}, {"6.4.1", "shop"}, {"7.3.10", ""}, {"8.1.7", ""}} {
		t.Run(tc.version+tc.prefix, func(t *testing.T) {
			r := newRig(t)
			r.source.config.KeyPrefix = tc.prefix
			want := r.load(tc.version, r.source.key("")).Expected

			reading := r.read(scalers.Query{Pattern: regexp.MustCompile(".*"), Lookahead: 2 * time.Hour})
			got := want
			got.Enqueued, got.BusyByQueue = map[string]int{}, map[string]int{}
			got.BusyByHost, got.ConcurrencyByHost = map[string]int{}, map[string]int{}
			due := 0
			for _, q := range reading.Queues {
				got.Enqueued[q.Name] = q.Waiting
				due += q.Due
				if q.Running > 0 {
					got.BusyByQueue[q.Name] = q.Running
				}
			}
			for _, w := range reading.Roster.All() {
				got.BusyByHost[w.Host], got.ConcurrencyByHost[w.Host] = len(w.Jobs), w.Slots
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
			if due != want.Scheduled+want.Retries {
				t.Errorf("%d jobs are due within two hours, want %d", due, want.Scheduled+want.Retries)
			}
			r.expect(queues("critical"), counts{running: want.BusyByQueue["critical"]})
		})
	}
}
