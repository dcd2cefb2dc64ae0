package celery

import (
	"time"

	"github.com/busyhold/busyhold/scalers"
)

// maxDated is how many of a worker's tasks have dates of their own. The last stands for all the younger ones.
const maxDated = 8

// tasks are those that one worker runs. A heartbeat has only their number and a
// count of starts, and does not say which ones ended, so each age has two bounds.
type tasks struct {
	count int
	// jobs has the oldest first. It is never changed, so readings share it.
	jobs []scalers.Job
}

// next returns the tasks after a report that so many run, and that so many have
// started between the two times. The first is zero for a worker's first report.
func (t tasks) next(active, started int, after, by time.Time) tasks {
	if active == t.count && started == 0 {
		return t
	}
	// At least so many of the old tasks are left. At most all are, if the new ones came and went.
	survivors := min(max(0, active-started), t.count)
	next := tasks{count: active}
	for i := range min(active, maxDated) {
		job := scalers.Job{Count: 1, StartedAfter: after, StartedBefore: by}
		if i == maxDated-1 {
			job.Count = active - i
		}
		if i < t.count {
			job.StartedAfter = t.nth(i).StartedAfter
		}
		if youngest := i + job.Count - 1; youngest < survivors {
			job.StartedBefore = t.nth(t.count - survivors + youngest).StartedBefore
		}
		next.jobs = append(next.jobs, job)
	}
	return next
}

func (t tasks) nth(i int) scalers.Job { return t.jobs[min(i, len(t.jobs)-1)] }
