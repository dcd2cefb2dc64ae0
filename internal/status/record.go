package status

import "time"

// A Record says what became of the jobs on a workload's pods that stopped.
type Record struct {
	// Since is when this replica of busyhold began to follow the pods.
	Since time.Time `json:"since"`
	// Totals count every job since then. Those that would be 0 are left out.
	Totals []JobTotal `json:"totals,omitempty"`
	// Jobs are the latest entries, oldest first. When there are too many, those
	// of finished jobs go first.
	Jobs []StoppedJob `json:"jobs,omitempty"`
}

// Count returns how many jobs had an outcome, whatever the cause.
func (r *Record) Count(outcome Outcome) (jobs int) {
	for _, total := range r.Totals {
		if total.Outcome == outcome {
			jobs += total.Jobs
		}
	}
	return jobs
}

// A JobTotal counts the jobs with one outcome and cause.
type JobTotal struct {
	Outcome Outcome   `json:"outcome"`
	Cause   StopCause `json:"cause"`
	Jobs    int       `json:"jobs"`
}

// A StoppedJob is a job whose pod was told to stop, or whose container died.
type StoppedJob struct {
	// At is when the job ended, or else its worker.
	At  time.Time `json:"at"`
	Pod string    `json:"pod"`
	// Queue and Class are empty where the broker does not show them.
	Queue string `json:"queue,omitempty"`
	Class string `json:"class,omitempty"`
	// Count is how many jobs the entry stands for, since not every broker tells them apart.
	Count int `json:"count"`
	// AgeSeconds is how long the job had run by then, or 0 if that is not known.
	AgeSeconds float64 `json:"ageSeconds,omitempty"`

	Outcome Outcome   `json:"outcome"`
	Cause   StopCause `json:"cause"`
	// Evidence says in a few words how the outcome is known, or why it is not.
	Evidence string `json:"evidence"`
}

// An Outcome is what became of a job.
type Outcome string

// The outcomes of a job.
const (
	// Finished jobs ran to their end, whether they succeeded or raised an error.
	Finished Outcome = "finished"
	// Interrupted jobs were running when their worker stopped. They may have been put back on their queue.
	Interrupted Outcome = "interrupted"
	Unknown     Outcome = "unknown"
)

// Outcomes lists every outcome.
func Outcomes() []Outcome { return []Outcome{Finished, Interrupted, Unknown} }

// A StopCause is why a worker stopped.
type StopCause string

// The causes of a stop.
const (
	ScaleIn  StopCause = "scale-in"
	Rollout  StopCause = "rollout"
	Eviction StopCause = "eviction"
	Deletion StopCause = "deletion"
	Crash    StopCause = "crash"
	OOMKill  StopCause = "oom-kill"
)

// StopCauses lists every cause.
func StopCauses() []StopCause {
	return []StopCause{ScaleIn, Rollout, Eviction, Deletion, Crash, OOMKill}
}
