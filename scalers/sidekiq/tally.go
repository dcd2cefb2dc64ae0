package sidekiq

import (
	"math"
	"sort"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

// maxDueTimes is how many different times a tally tells apart.
const maxDueTimes = 50_000

// A tally counts the jobs of a timed set by queue, as a scan goes through it in order of time.
type tally struct {
	byQueue    map[string][]dueCount // ascending
	jobs       int
	hasUnknown bool // some job's queue could not be read, or remembered

	times    int // in byQueue, past each queue's first
	received int // bytes

	// The scan's place: it has reached score, and seen atScore jobs with that score. page is how many it asks for next.
	score         float64
	atScore, page int
}

// A dueCount is how many jobs of a queue are due by a time, in Unix seconds.
type dueCount struct {
	at   float64
	jobs int
}

func newTally() *tally {
	return &tally{byQueue: map[string][]dueCount{}, score: math.Inf(-1), page: firstScanPage}
}

// add takes in a page of jobs that took size bytes.
func (t *tally) add(jobs []goredis.Z, size int, now time.Time) {
	for _, job := range jobs {
		if job.Score != t.score {
			t.score, t.atScore = job.Score, 0
		}
		t.atScore++
		t.jobs++
		member, _ := job.Member.(string)
		if queue, ok := destination(member); ok {
			t.count(queue, job.Score, now)
		}
	}
	t.received += size
	t.page = max(1, scanPageBytes*len(jobs)/(size+1))
}

func (t *tally) count(queue string, at float64, now time.Time) {
	counts := t.byQueue[queue]
	if len(counts) == 0 && len(t.byQueue) >= maxQueues {
		t.hasUnknown = true
		return
	}
	if len(counts) == 0 {
		t.byQueue[queue] = []dueCount{{at, 1}}
		return
	}
	last := &counts[len(counts)-1]
	// Counting a job as due when the one before it is errs on the early side.
	longOverdue := at < seconds(now.Add(-enqueuedWithin))
	if longOverdue || at == last.at || t.times >= maxDueTimes {
		last.jobs++
		return
	}
	t.times++
	t.byQueue[queue] = append(counts, dueCount{at, last.jobs + 1})
}

// passOverLargeJobs follows a page that was too large to read. The scan tries one job at a time, and then skips that one.
func (t *tally) passOverLargeJobs() {
	if t.page == 1 {
		t.jobs++
		t.atScore++
		t.hasUnknown = true
	}
	t.page = 1
}

// dueBy counts the jobs of a queue whose time is at most until.
func (t *tally) dueBy(queue string, until time.Time) int {
	counts, limit := t.byQueue[queue], seconds(until)
	later := sort.Search(len(counts), func(i int) bool { return counts[i].at > limit })
	if later == 0 {
		return 0
	}
	return counts[later-1].jobs
}
