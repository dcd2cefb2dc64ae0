package status

import (
	"fmt"
	"strings"
	"time"

	"github.com/busyhold/busyhold/internal/status/prose"
)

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
	// Age is how long the job had run by then. It is absent for one that was never reported.
	Age Age `json:"age,omitzero"`

	Outcome Outcome   `json:"outcome"`
	Cause   StopCause `json:"cause"`
	// Evidence says in a few words how the outcome is known, or why it is not.
	Evidence string `json:"evidence"`
}

// InWords names the job: `1 job (class "Export", queue "low", age 2m) on pod worker-0`.
func (j StoppedJob) InWords() string {
	var known []string
	if j.Class != "" {
		known = append(known, fmt.Sprintf("class %q", j.Class))
	}
	if j.Queue != "" {
		known = append(known, fmt.Sprintf("queue %q", j.Queue))
	}
	if j.Age != (Age{}) {
		known = append(known, "age "+j.Age.String())
	}
	words := prose.Count(j.Count, "job")
	if len(known) > 0 {
		words += " (" + strings.Join(known, ", ") + ")"
	}
	return words + " on pod " + j.Pod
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

// Outcomes lists every outcome, from the best to the worst.
func Outcomes() []Outcome { return []Outcome{Finished, Unknown, Interrupted} }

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

var causesInWords = map[StopCause]string{
	ScaleIn: "scale-in", Rollout: "a deploy", Eviction: "eviction",
	Deletion: "a pod's deletion", Crash: "a crash", OOMKill: "running out of memory",
}

// InWords names the cause as it would follow "by".
func (c StopCause) InWords() string { return causesInWords[c] }
