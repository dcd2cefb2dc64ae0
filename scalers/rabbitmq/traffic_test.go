package rabbitmq

import (
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

func listening(n int) condition {
	return func(s scalers.Reading) bool {
		count := 0
		for _, w := range s.Roster.All() {
			if takes(s, w) {
				count++
			}
		}
		return s.Err == nil && count == n
	}
}

// meanwhile does something between the polls, three times a second, until it is stopped.
func (r *rig) meanwhile(do func()) (stop func()) {
	done := make(chan struct{})
	go func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(time.Second / 3):
				do()
			}
		}
	}()
	stop = sync.OnceFunc(func() { close(done) })
	r.Cleanup(stop)
	return stop
}

// quickJob is over before any reading of the counts can show it.
func (r *rig) quickJob(worker, queue string) { r.hold(worker, queue, holding{delivered: 1}) }

func TestJobsBetweenReadingsKeepOnlyTheirOwnQueueAwake(t *testing.T) {
	for name, start := range map[string]func(*rig){
		"subscriber":       func(r *rig) { r.consume("w", 1, "a") },
		"on two queues":    func(r *rig) { r.consume("w", 1, "a", "other") },
		"poller":           func(r *rig) { r.consume("w", 0); r.meanwhile(func() { r.get("w", "a"); r.get("w", "other") }) },
		"brief connection": func(*rig) {},
	} {
		for _, kind := range []string{classic, quorum} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				withRig(t, "4.2.5", func(r *rig) {
					a, other := named("a"), named("other")
					r.declare(kind, "a", "other")
					start(r)
					r.after(30*time.Second, a, other)
					stop := r.meanwhile(func() { r.quickJob("w", "a") })
					r.within(16*time.Second, awake, a, other)
					r.throughout(time.Minute, countsAreLate, a, other)
					r.throughout(20*time.Second, asleep, other, a)
					stop()
					r.within(25*time.Second, asleep, a, other)
					r.throughout(30*time.Second, asleep, a, other)
				})
			})
		}
	}
}

func TestJobThatWasSeenToEndDoesNotCountAgainWhenItIsReported(t *testing.T) {
	withRig(t, "4.2.5", func(r *rig) {
		r.fleet(classic, 1, "w")
		for range 5 {
			r.take("w", "a")
			r.next(shows(0, 1), named("a"))
			r.finish("w", "a")
			r.throughout(17*time.Second, asleep, named("a"))
		}
	})
}

func TestPollersListenToAQueueOnlyWhileItIsPolled(t *testing.T) {
	eachSize(t, func(r *rig) {
		pollers := []string{"p0", "p1", "p2"}
		for _, name := range pollers {
			r.consume(name, 0)
		}
		r.declare(classic, "polled")
		stop := r.meanwhile(func() {
			for _, name := range pollers {
				r.get(name, "polled")
			}
		})
		r.fleet(classic, 1, "subscriber")
		a, polled := named("a"), named("polled")
		r.within(5*time.Second, listening(3), polled, a)
		r.next(asleep, polled, a)

		r.take("p0", "polled")
		r.throughout(time.Minute, listening(3), polled, a)
		r.throughout(time.Minute, func(s scalers.Reading) bool { return asleep(s) && listening(1)(s) }, a, polled)

		stop()
		r.finish("p0", "polled")
		r.within(pollerMemory+20*time.Second, listening(0), polled, a)
	})
}

func TestPollersAreCountedAtTheFirstRead(t *testing.T) {
	withRig(t, "4.2.5", func(r *rig) {
		r.declare(classic, "a")
		for _, name := range []string{"p0", "p1", "p2"} {
			r.consume(name, 0)
			r.get(name, "a")
		}
		r.take("p0", "a")
		time.Sleep(channelLag)
		r.throughout(10*time.Second, listening(3), named("a"))
	})
}

func TestCountersThatCannotBeReadAreReportedAndRetried(t *testing.T) {
	withRig(t, "4.2.5", func(r *rig) {
		r.fleet(classic, 1, "w")
		r.answer(queueURI, http.StatusForbidden, "")
		r.within(15*time.Second, refuses("status 403"), named("a"))
		r.restore()
		r.within(15*time.Second, not(refuses("")), named("a"))
	})
}
