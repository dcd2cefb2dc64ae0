package sidekiq

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/busyhold/busyhold/scalers"
)

func FuzzArgumentsNeverChangeAScheduledJobsQueue(f *testing.F) {
	f.Add("mail", `{"queue":"other"}`)
	f.Add(`"\`, `],"queue":"other","x":[`)
	f.Fuzz(func(t *testing.T, queue, argument string) {
		if _, ok := destination(argument); ok && !json.Valid([]byte(argument)) {
			t.Errorf("%q was taken for a job", argument)
		}
		name, _ := json.Marshal(queue)
		job := `{"queue":` + string(name) + `,"args":[` + argument + `]}`
		// The nesting of an argument may be just within the decoder's limit, and the job's past it.
		if !utf8.ValidString(queue) || !json.Valid([]byte(argument)) || !json.Valid([]byte(job)) {
			return
		}
		if got, ok := destination(job); !ok || got != queue {
			t.Errorf("%s goes to %q, %v", job, got, ok)
		}
	})
}

func TestDueJobsCountForTheirOwnQueueWhenAScanTakesSeveralReads(t *testing.T) {
	r := newRig(t)
	const jobs, size = 300, 3 * maxScanBytes / 300
	for i := range jobs {
		// Many share a time, which a scan has to get past.
		_, err := r.redis.ZAdd("retry", float64(1+i/100), fmt.Sprintf(`{"args":["%s"],"jid":"%d","queue":"bulk"}`, strings.Repeat("x", size), i))
		r.must(err)
	}
	r.schedule("retry", "default", 0, 1)

	start := r.now
	r.read(queues("other"))
	r.source.connectedAt = time.Time{} // so that only the scan leaves the readings incomplete
	for reading := r.read(queues("other")); r.now.Before(reading.CompleteAt); reading = r.read(queues("other")) {
		if reading.MaybeDue+reading.Queues[0].Due > 0 {
			t.Fatalf("a queue without due jobs has %+v", reading)
		}
	}
	if took := r.now.Sub(start); took < timeToScan(2*maxScanBytes) || took > timeToScan(4*maxScanBytes) {
		t.Errorf("the scan took %s", took)
	}
	r.expect(queues("bulk"), counts{due: jobs})
	r.expect(queues("default"), counts{due: 1})
	r.expect(queues("other"), counts{})
}

func TestJobsAreUpcomingUntilTheyAreDueAndNoProcessIsAboutToEnqueueThem(t *testing.T) {
	r, q := newRig(t), scalers.Query{Queues: []string{"default"}, Lookahead: time.Minute}
	r.schedule("schedule", "default", 25*time.Second, 1)
	r.schedule("schedule", "default", -5*time.Second, 2)
	r.schedule("retry", "default", -time.Hour, 4)
	if got := r.read(q).Queues[0]; got.Due != 7 || got.Upcoming != 1 {
		t.Errorf("with no process: %+v", got)
	}
	r.start("a", "other")
	if got := r.read(q).Queues[0]; got.Due != 7 || got.Upcoming != 3 {
		t.Errorf("with a process: %+v", got)
	}
}
