package testbed

import (
	"fmt"
	"slices"
	"testing"
)

// Other tests take these records as the truth about what ran where.
func TestWorkersRecordTheJobsThatTheyRun(t *testing.T) {
	for _, version := range SidekiqVersions {
		t.Run(fmt.Sprint("sidekiq", version), func(t *testing.T) {
			t.Parallel()
			app := NewSidekiq(t, version)
			job := app.Push(JobOptions{})
			worker := app.StartWorker(WorkerOptions{})

			job.AwaitStart()
			if job.Finished() {
				t.Error("the job finished before it was told to")
			}
			job.Finish()
			if got := job.Starts(); !slices.Equal(got, []string{worker.Host}) {
				t.Errorf("the job started on %q, want once on %q", got, worker.Host)
			}
		})
	}
}
