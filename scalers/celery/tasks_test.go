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
	expect(t, "oldest task", f.workers()[0].Jobs[0], scalers.Job{Count: 1, StartedAfter: idleAt.Add(-inTransit), StartedBefore: seenAt})
}

func TestATaskInAFirstReportMayBeOfAnyAge(t *testing.T) {
	f := newFleet(t)
	f.beat(1, 9)
	f.beat(1, 9)
	_, bounded := f.workers()[0].Jobs[0].AgeAtMost(f.now())
	expect(t, "bounded", bounded, false)
}

func TestALongTaskAmongShortOnesIsNoOlderThanItsBound(t *testing.T) {
	f := newFleet(t)
	f.beat(0, 0)
	began := f.now()
	for beat := 1; beat <= 60; beat++ {
		f.beat(2, 2*beat)
		if age, _ := f.workers()[0].Jobs[0].AgeAtMost(f.now()); age < f.now().Sub(began) {
			t.Fatalf("a task of %s is at most %s old", f.now().Sub(began), age)
		}
	}
}

func TestHeartbeatsThatWereHeldUpDoNotMakeATaskYounger(t *testing.T) {
	f := newFleet(t)
	f.beat(0, 0)
	began, sentAt := f.now().Add(defaultInterval), f.seconds()
	f.pass(5 * time.Minute)
	for i, active := range []int{0, 1} {
		f.roster.hear(event{process: podA, kind: heartbeat, active: active, processed: active, interval: defaultInterval, sentAt: sentAt + 2*float64(i+1)})
	}
	w := f.workers()[0]
	expect(t, "may have begun when it did", w.Jobs[0].StartedAfter.After(began), false)
	expect(t, "the report is as old as it is", w.AsOf.After(began.Add(defaultInterval)), false)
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
				if job := known.nth(i); start.Before(job.StartedAfter) || start.After(job.StartedBefore) {
					t.Fatalf("task %d began at %v, outside %+v", i, start, job)
				}
			}
		}
	})
}
