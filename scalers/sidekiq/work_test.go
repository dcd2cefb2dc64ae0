package sidekiq

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2/server"

	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/internal/redis"
)

// beatWithArguments reports jobs of the default queue that have just begun, each with arguments of this size.
func (r *rig) beatWithArguments(identity string, jobs, size int) {
	r.beat(identity)
	r.redis.HSet(identity, "busy", strconv.Itoa(jobs))
	entry := fmt.Sprintf(`{"queue":"default","payload":"%s","run_at":%d}`, strings.Repeat("x", size), r.now.Unix())
	for i := range jobs {
		r.redis.HSet(identity+":work", strconv.Itoa(i), entry)
	}
}

func TestHeavyWorkIsCountedAndReadInTurnAtABoundedRate(t *testing.T) {
	const processes, threads, size = 8, 4, 256 << 10
	r, q := newRig(t), scalers.Query{Queues: []string{"default"}}
	var reads atomic.Int64
	r.redis.Server().SetPreHook(func(_ *server.Peer, command string, args ...string) bool {
		if strings.EqualFold(command, "hvals") && strings.HasSuffix(args[0], ":work") {
			reads.Add(1)
		}
		return false
	})
	var workers []string
	for i := range processes {
		workers = append(workers, r.start(strconv.Itoa(i), "default"))
	}

	start := r.now
	for range 16 {
		for _, worker := range workers {
			r.beatWithArguments(worker, threads, size)
		}
		r.expect(q, counts{running: processes * threads})
	}
	if rate := float64(reads.Load()*threads*size) / r.now.Sub(start).Seconds(); rate > 1.25*heavyWorkRate {
		t.Errorf("%.0f bytes a second were read", rate)
	}
	for _, w := range r.read(q).Roster.All() {
		if w.Jobs[0].StartedAfter.IsZero() {
			t.Errorf("%s never had its turn", w.Host)
		}
	}
}

func TestJobsWhoseHashWasNotReadAgainMayBeOldOrNew(t *testing.T) {
	r, q := newRig(t), scalers.Query{Queues: []string{"default"}}
	worker := r.start("a", "default")
	r.read(q)
	r.beatWithArguments(worker, 1, 12*heavyWorkRate)
	firstBegan := r.now
	r.read(q)

	r.now = r.now.Add(9 * time.Second)
	r.beatWithArguments(worker, 2, heavyWork)
	secondBegan := r.now
	w := r.worker(q)
	if len(w.Jobs) != 1 || w.Jobs[0].Count != 2 {
		t.Fatalf("jobs: %+v", w.Jobs)
	}
	if j := w.Jobs[0]; j.StartedAfter.IsZero() || j.StartedAfter.After(firstBegan) || j.StartedBefore.Before(secondBegan) {
		t.Errorf("the jobs began at %s and %s, and are given as %+v", firstBegan, secondBegan, j)
	}
}

func TestWorkTooLargeToReadIsCountedAndDisturbsNoOtherQuery(t *testing.T) {
	r, other := newRig(t), queues("other")
	worker := r.start("a", "default")
	r.settle(other, worker, r.start("b", "other"))

	r.beat(worker, "default")
	r.answer("hvals", "*1\r\n$1073741824\r\n")
	r.expect(queues("default"), counts{running: 1})
	if reading := r.read(other); r.inDoubt(reading) {
		t.Errorf("the other query is in doubt: %+v", reading)
	}
}

func TestProcessWithVeryManyJobsIsReadInPagesOrElseOnlyCounted(t *testing.T) {
	const jobs = 3 * redis.MaxJobsAtOnce
	for refused, wantEntries := range map[string]int{"hvals": jobs, "hscan": 1} {
		r, q := newRig(t), queues("default")
		r.answer(refused, "-NOPERM no\r\n")
		r.beatWithArguments(r.start("a", "default"), jobs, 0)
		r.expect(q, counts{running: jobs})
		if got := len(r.worker(q).Jobs); got != wantEntries {
			t.Errorf("without %s there are %d entries, want %d", refused, got, wantEntries)
		}
		if warning := r.problem(q, scalers.BrokerRefuses); strings.Contains(warning, "+hscan") != (refused == "hscan") {
			t.Errorf("without %s the warning is %q", refused, warning)
		}
	}
}

func TestProcessCountsForAQueueThatItNeverAnnounced(t *testing.T) {
	for _, q := range []scalers.Query{queues("tenant-7"), {Pattern: regexp.MustCompile("^tenant-")}} {
		r := newRig(t)
		worker := r.start("a", "default")
		r.passJob("tenant-7")
		r.beat(worker, "tenant-7")
		r.expect(q, counts{running: 1})
		if w := r.worker(q); !w.Pools[0].Serves("tenant-7") {
			t.Fatalf("worker: %+v", w)
		}

		r.settle(q, worker)
		r.passJob("tenant-7")
		if reading := r.read(q); !mayHaveTaken(reading.Roster.All()[0], reading) {
			t.Error("its next job from that queue went unnoticed")
		}
	}
}

func TestJobThatAnUnknownProcessTakesBetweenTwoReadsIsNoticedWhilePodsRun(t *testing.T) {
	r, q := newRig(t), queues("tenant-7")
	worker := r.start("a", "default")
	// Only a workload that has pods is read afresh.
	r.settle(scalers.Query{Queues: q.Queues, Fresh: true}, worker)
	for range 20 {
		r.now = r.now.Add(10 * time.Second)
		r.beat(worker)
		r.passJob("tenant-7")
		if reading := r.read(q); !reading.AsOf.Before(reading.LastTake) {
			t.Fatalf("got %+v", reading)
		}
	}
	r.settle(q, worker)
}

func FuzzSummaryKeepsAJobsQueueAndStart(f *testing.F) {
	f.Add("mail", `{"queue":"other","run_at":[1]}`, uint32(12))
	f.Add(`"\,}`, `"\\\"},\"queue\":\"other\""`, uint32(0))
	f.Fuzz(func(t *testing.T, queue, argument string, runAt uint32) {
		summarizeJob(strings.NewReader(argument))
		name, _ := json.Marshal(queue)
		job := fmt.Sprintf(`{ "args":[%s], "queue" : %s, "error":%[1]s, "run_at":%[3]d }`, argument, name, runAt)
		type fields struct {
			Queue string `json:"queue"`
			RunAt uint32 `json:"run_at"`
		}
		var want, got fields
		if !json.Valid([]byte(argument)) || len(name) > maxMember/2 || json.Unmarshal([]byte(job), &want) != nil {
			return
		}
		summary := summarizeJob(strings.NewReader(job))
		if err := json.Unmarshal(summary, &got); err != nil || got != want {
			t.Errorf("%s became %s: %v", job, summary, err)
		}
	})
}

func TestClassOfAJob(t *testing.T) {
	for payload, want := range map[string]string{
		`{"args":[{"class":"Secret"}],"class":"Export"}`:                        "Export",
		`{"class":"Sidekiq::ActiveJob::Wrapper","wrapped":"Invoice","args":[]}`: "Invoice",
		`{"class":"` + strings.Repeat("x", 200) + `"}`:                          "",
		`{"class":7}`: "",
		``:            "",
	} {
		if got := classOf(payload); got != want {
			t.Errorf("the class of %s is %q, want %q", payload, got, want)
		}
	}
}
