package celery

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

// A fleet feeds a roster that has long been listening.
type fleet struct {
	clock
	t      testing.TB
	roster *roster
}

func newFleet(t testing.TB) *fleet {
	f := &fleet{t: t}
	f.roster = newRoster(f.now)
	f.roster.startListening()
	f.pass(time.Minute)
	return f
}

// send reports on pod a, after the given time.
func (f *fleet) send(after time.Duration, kind eventType, active, processed int) {
	f.pass(after)
	f.roster.hear(event{kind: kind, node: "celery@a", pid: 1, active: active, processed: processed, interval: defaultInterval, sentAt: f.seconds()})
}

func (f *fleet) beat(active, processed int) { f.send(defaultInterval, heartbeat, active, processed) }

func (f *fleet) view() rosterView {
	f.t.Helper()
	v, err := f.roster.view()
	must(f.t, err)
	return v
}

func TestAWorkerThatSignsOffInATaskStaysListedWithIt(t *testing.T) {
	f := newFleet(t)
	f.beat(1, 1)
	f.send(time.Second, offline, 1, 1)
	f.pass(forgetAfter - time.Second)
	w := f.view().reporting.All()[0]
	expect(t, "running", running(w), 1)
	expect(t, "signed off", w.SignedOff && !w.Listening, true)
	f.pass(2 * time.Second)
	expect(t, "listed for ever", len(f.view().reporting.All()), 0)
}

func TestAWorkerThatSignsOffIdleIsGone(t *testing.T) {
	f := newFleet(t)
	f.beat(1, 1)
	f.send(time.Second, offline, 0, 1)
	v := f.view()
	expect(t, "workers", len(v.reporting.All())+len(v.silent), 0)
}

func TestAQuietWorkerIsFirstUnsureAndThenSilent(t *testing.T) {
	f := newFleet(t)
	f.beat(2, 2)
	f.pass(2 * time.Second)
	expect(t, "unsure on time", f.view().reporting.All()[0].Unsure, false)
	f.pass(time.Second)
	expect(t, "unsure when late", f.view().reporting.All()[0].Unsure, true)
	f.pass(3 * time.Second)
	expect(t, "tasks of the silent worker", f.view().silent[0].Jobs, 2)
	f.beat(0, 2)
	expect(t, "silent after a beat", len(f.view().silent), 0)
}

func TestABeatBetweenTwoTasksDoesNotProveAWorkerIdle(t *testing.T) {
	f := newFleet(t)
	f.beat(0, 0)
	f.send(time.Minute, heartbeat, 0, 1)
	expect(t, "unsure", f.view().reporting.All()[0].Unsure, true)
	f.beat(0, 1)
	expect(t, "unsure at the next beat", f.view().reporting.All()[0].Unsure, false)
}

func TestARestartIsANewWorkerAndAReconnectionIsNot(t *testing.T) {
	f := newFleet(t)
	f.beat(1, 4)
	first := f.view().reporting.All()[0]
	f.send(time.Second, offline, 1, 4)
	f.send(10*time.Second, online, 1, 4)
	again := f.view().reporting.All()[0]
	expect(t, "ID after reconnecting", again.ID, first.ID)
	expect(t, "task after reconnecting", again.Jobs[0], first.Jobs[0])
	expect(t, "listening", again.Listening, true)

	f.send(10*time.Second, online, 0, 0)
	v := f.view()
	expect(t, "same ID after a restart", v.reporting.All()[0].ID == first.ID, false)
	expect(t, "running after a restart", running(v.reporting.All()...), 0)
	expect(t, "untraced", v.untraced, "")
}

func TestAnIdleWorkerDoesNotHideABusyOneOfTheSameName(t *testing.T) {
	for _, offset := range []time.Duration{10 * time.Millisecond, time.Second, 1990 * time.Millisecond} {
		f := newFleet(t)
		for round := range 10 {
			f.send(defaultInterval-offset, heartbeat, 1, 3)
			f.send(offset, heartbeat, 0, 3)
			if v := f.view(); round > 0 {
				expect(t, "some task runs", running(v.reporting.All()...) > 0, true)
				expect(t, "advice", strings.Contains(v.untraced, `"celery@a"`), true)
			}
		}
		f.send(time.Millisecond, offline, 0, 3)
		expect(t, "some task runs once the idle one has left", running(f.view().reporting.All()...) > 0, true)

		for range 5 {
			f.beat(0, 3)
		}
		v := f.view()
		expect(t, "running at the end", running(v.reporting.All()...), 0)
		expect(t, "untraced at the end", v.untraced, "")
	}
}

func TestTheTaskOfASecondWorkerOfTheSameNameMayHaveBegunAtAnyTime(t *testing.T) {
	f := newFleet(t)
	f.beat(1, 1)
	f.send(10*time.Millisecond, heartbeat, 1, 1)
	w := f.view().reporting.All()[0]
	expect(t, "running", running(w), 2)
	for _, job := range w.Jobs {
		expect(t, "its earliest start", job.Earliest, time.Time{})
	}
}

func TestTooManyWorkersAreAnErrorUntilSomeAreGone(t *testing.T) {
	f := newFleet(t)
	for i := range maxWorkers + 1 {
		f.roster.hear(event{kind: heartbeat, node: fmt.Sprint("celery@", i), interval: defaultInterval})
	}
	_, err := f.roster.view()
	expect(t, "error", errors.Is(err, errTooManyWorkers), true)

	f.pass(2 * time.Minute)
	f.beat(1, 1)
	_, err = f.roster.view()
	expect(t, "error while a worker is missing", errors.Is(err, errTooManyWorkers), true)
	f.beat(1, 1)
	f.pass(4 * time.Second)
	expect(t, "running", running(f.view().reporting.All()...), 1)
}

// BenchmarkTwoSecondsOfAThousandWorkers parses one beat of each, and takes the four views of that time.
func BenchmarkTwoSecondsOfAThousandWorkers(b *testing.B) {
	f := newFleet(b)
	messages := make([][]byte, 1000)
	for i := range messages {
		messages[i] = []byte(inEnvelope(beatOf(fmt.Sprint("celery@worker-", i), 4)))
	}
	for b.Loop() {
		f.pass(defaultInterval)
		for _, message := range messages {
			e, _ := parseEnvelope(message)
			e.sentAt, e.processed = f.seconds(), int(f.seconds())
			f.roster.hear(e)
		}
		for range 4 {
			f.view()
		}
	}
}
