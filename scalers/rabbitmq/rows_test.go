package rabbitmq

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func seed(f *testing.F, pattern string) (files [][]byte) {
	f.Helper()
	paths, _ := filepath.Glob(filepath.Join("testdata", "*", pattern))
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		files = append(files, data)
	}
	return files
}

func FuzzQueueRowGivesCountsOrAnError(f *testing.F) {
	for _, data := range seed(f, "queue-*.json") {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var row queueRow
		if json.Unmarshal(data, &row) != nil {
			return
		}
		q := &queue{err: errUnread}
		q.takeTotals(row, time.Now())
		if q.err != nil {
			return
		}
		var plain struct {
			Ready   json.RawMessage `json:"messages_ready"`
			Unacked json.RawMessage `json:"messages_unacknowledged"`
		}
		if json.Unmarshal(data, &plain) != nil || plain.Ready == nil || plain.Unacked == nil || q.ready < 0 || q.unacked < 0 {
			t.Errorf("took %+v from %s", q.counts, data)
		}
	})
}

func FuzzChannelsGiveSoundWorkers(f *testing.F) {
	consumers := seed(f, "consumers*.json")
	for i, channels := range seed(f, "channels*.json") {
		f.Add(channels, consumers[i])
	}
	f.Fuzz(func(t *testing.T, channels, consumers []byte) {
		var reply traceReply
		if json.Unmarshal(channels, &reply.channels) != nil || json.Unmarshal(consumers, &reply.consumers) != nil {
			return
		}
		now := time.Now()
		v := view{
			roster:    new(roster).next(reply, now).next(reply, now.Add(time.Minute)),
			selection: &selection{queues: []*queue{{name: "classic"}}},
		}
		workers, held := v.workers()
		seen := map[string]bool{}
		for _, w := range workers {
			if seen[w.ID] || w.Slots < 0 {
				t.Errorf("%+v", w)
			}
			seen[w.ID] = true
			for _, job := range w.Jobs {
				if job.Count < 1 {
					t.Errorf("%+v", w)
				}
				if job.Selected {
					held -= job.Count
				}
			}
		}
		if held != 0 {
			t.Errorf("%d held messages belong to no worker", held)
		}
	})
}
