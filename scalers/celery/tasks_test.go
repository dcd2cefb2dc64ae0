package celery

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/busyhold/busyhold/scalers"
)

func TestATaskThatRunsAloneIsDatedToWithinABeat(t *testing.T) {
	f := newFleet(t)
	f.beat(0, 0)
	idleAt := f.now()
	f.beat(1, 1)
	seenAt := f.now()
	f.beat(2, 2)
	f.beat(2, 2)
	expect(t, "oldest task", f.view().reporting.All()[0].Jobs[0], scalers.Job{Count: 1, Selected: true, Earliest: idleAt.Add(-inTransit), Started: seenAt})
}

func TestATaskInAFirstReportMayBeOfAnyAge(t *testing.T) {
	f := newFleet(t)
	f.beat(1, 9)
	f.beat(1, 9)
	expect(t, "earlier", f.view().reporting.All()[0].Jobs[0].Earlier, true)
}

func TestEveryTaskBeganBetweenItsBounds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var known tasks
		var starts []time.Time // of the tasks that really run, oldest first
		for beat := range 12 {
			after := epoch.Add(time.Duration(beat) * defaultInterval)
			started := rapid.IntRange(0, 2*maxDated).Draw(t, "started")
			starts = append(starts, slices.Repeat([]time.Time{after.Add(time.Second)}, started)...)
			starts = slices.DeleteFunc(starts, func(time.Time) bool { return rapid.Bool().Draw(t, "ends") })
			known = known.next(len(starts), started, after, after.Add(defaultInterval))

			if counted := running(&scalers.Worker{Jobs: known.jobs}); counted != len(starts) {
				t.Fatalf("%d tasks are counted as %d", len(starts), counted)
			}
			for i, start := range starts {
				if job := known.nth(i); start.Before(job.Earliest) || start.After(job.Started) {
					t.Fatalf("task %d began at %v, outside %+v", i, start, job)
				}
			}
		}
	})
}
