package rabbitmq

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/busyhold/busyhold/scalers"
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
		withRig(t, "4.2.5", func(r *rig) {
			r.answer("/api/queues", http.StatusOK, "["+string(data)+"]")
			s := r.poll(matching(""))
			if len(s.Queues) == 0 {
				return
			}
			var rows []struct {
				Ready   json.RawMessage `json:"messages_ready"`
				Unacked json.RawMessage `json:"messages_unacknowledged"`
			}
			err := json.Unmarshal([]byte("["+string(data)+"]"), &rows)
			if c := total(s); err != nil || rows[0].Ready == nil || rows[0].Unacked == nil || c.ready < 0 || c.unacked < 0 {
				r.Errorf("took %+v from %s", c, data)
			}
		})
	})
}

func FuzzChannelsGiveSoundWorkers(f *testing.F) {
	consumers := seed(f, "consumers*.json")
	for i, channels := range seed(f, "channels*.json") {
		f.Add(channels, consumers[i])
	}
	f.Fuzz(func(t *testing.T, channels, consumers []byte) {
		withRig(t, "4.2.5", func(r *rig) {
			r.answer("/api/vhosts/jobs/channels", http.StatusOK, string(channels))
			r.answer("/api/consumers/jobs", http.StatusOK, string(consumers))
			r.declare(classic, "classic")
			r.add("classic", 0, 1)
			s := r.after(3*time.Second, named("classic"))
			if !shows(0, 1)(s) {
				r.Errorf("the channels changed the counts: %+v", s)
			}
			seen := map[string]bool{}
			for _, w := range s.Roster.All() {
				if seen[w.ID] || w.Slots < 0 || slices.ContainsFunc(w.Jobs, func(j scalers.Job) bool { return j.Count < 1 }) {
					r.Errorf("%+v", w)
				}
				seen[w.ID] = true
			}
		})
	})
}
