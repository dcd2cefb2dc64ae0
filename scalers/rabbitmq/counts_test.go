package rabbitmq

import (
	"errors"
	"net/http"
	"regexp"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/internal/rabbit"
)

func orEmpty(queue string) scalers.Query {
	return scalers.Query{Queues: []string{queue}, Missing: scalers.MissingIsEmpty}
}

// eachSize runs the test in a vhost that is listed at every poll, and in one too large for that.
func eachSize(t *testing.T, test func(*rig)) {
	t.Helper()
	for name, crowd := range map[string]int{"small": 0, "large": 1000} {
		t.Run(name, func(t *testing.T) {
			eachVersion(t, func(r *rig) {
				r.crowd(crowd)
				test(r)
			})
		})
	}
}

func TestCapturedListGivesReadyAndUnacked(t *testing.T) {
	eachVersion(t, func(r *rig) {
		r.answer("/api/queues", http.StatusOK, r.fixture("list-page1-totals-columns"))
		want := []scalers.Queue{{Name: "classic", Waiting: 3, Running: 2}, {Name: "quorum", Waiting: 3, Running: 2}}
		query := named("quorum", "quorum")
		query.Pattern = regexp.MustCompile(".")
		if diff := cmp.Diff(want, r.poll(query).Queues); diff != "" {
			r.Error(diff)
		}
	})
}

func TestClassicQueueIsLiveFromTheFirstRead(t *testing.T) {
	eachVersion(t, func(r *rig) {
		r.declare(classic, "a")
		r.next(asleep, named("a"))
		r.add("a", 2, 1)
		r.next(shows(2, 1), named("a"))
		r.add("a", -2, -1)
		r.next(asleep, named("a"))
	})
}

func TestCountsNeedNoMetricsCollector(t *testing.T) {
	eachSize(t, func(r *rig) {
		r.noStats = true
		r.declare(classic, "a")
		r.declare(quorum, "b")
		r.after(20*time.Second, named("a", "b"))
		r.add("a", 1, 1)
		r.add("b", 1, 1)
		r.within(12*time.Second, shows(2, 2), named("a", "b"))
		r.throughout(20*time.Second, shows(2, 2), named("a", "b"))
	})
}

func TestQuorumZeroIsBelievedOnlyOnceItHasLasted(t *testing.T) {
	eachSize(t, func(r *rig) {
		r.declare(quorum, "a", "busy")
		r.add("busy", 5, 5)
		queries := []scalers.Query{named("a"), named("busy")}
		r.throughout(11*time.Second, func(s scalers.Reading) bool { return countsAreLate(s) && recovering(s) }, queries...)
		r.within(3*time.Second, asleep, queries...)

		r.add("a", 0, 1)
		r.within(6*time.Second+plainLag, shows(0, 1), queries...)
		r.throughout(20*time.Second, awake, queries...)
		r.add("a", 0, -1)
		r.add("busy", 1, 0)
		r.throughout(16*time.Second, awake, queries...)
		r.within(9*time.Second, asleep, queries...)
	})
}

func TestSteadyBacklogOnAQuorumQueueIsNotDoubt(t *testing.T) {
	eachVersion(t, func(r *rig) {
		r.declare(quorum, "a")
		r.add("a", 3, 0)
		if s := r.after(20*time.Second, named("a")); !shows(3, 0)(s) || countsAreLate(s) {
			r.Errorf("%+v", s)
		}
	})
}

func TestNewLeadersZeroIsNotBelievedAtOnce(t *testing.T) {
	eachVersion(t, func(r *rig) {
		r.declare(quorum, "a")
		r.within(15*time.Second, asleep, named("a"))
		r.with(func() { r.queues["a"].extra = object{"leader": "rabbit@other"} })
		r.throughout(11*time.Second, awake, named("a"))
		r.within(2*time.Second, asleep, named("a"))
	})
}

func TestQuorumQueueIsNeverReadFromItsOwnTotals(t *testing.T) {
	withRig(t, "4.2.5", func(r *rig) {
		r.crowd(1000)
		r.declare(classic, "a")
		r.after(time.Second, named("a"))
		// It is still taken for a classic queue when it is next read.
		r.declare(quorum, "a")
		r.add("a", 0, 1)
		r.within(10*time.Second, shows(0, 1), named("a"))
		r.throughout(30*time.Second, shows(0, 1), named("a"))
	})
}

func TestCapturedBrokenQueuesAreErrors(t *testing.T) {
	for queue, words := range map[string]string{
		"minority": "no majority (1 of 2",
		"stopped":  "no majority (0 of 1",
		"nodedown": "its node may be down",
	} {
		t.Run(queue, func(t *testing.T) {
			eachVersion(t, func(r *rig) {
				r.declare(classic, queue)
				r.answer(listURI, http.StatusOK, r.fixture("broken-"+queue+"-list-totals"))
				r.throughout(time.Minute, fails(words), orEmpty(queue))
				r.next(fails(words), matching(".*"))
			})
		})
	}
}

func TestCapturedRowsWithoutCountsAreErrors(t *testing.T) {
	eachVersion(t, func(r *rig) {
		for _, kind := range []string{classic, quorum} {
			for _, state := range []string{"just-created", "after-restart", "collector-off"} {
				r.answer("/api/queues", http.StatusOK, "["+r.fixture("queue-"+kind+"-"+state)+"]")
				r.next(fails("sent no counts"), orEmpty(kind))
			}
		}
	})
}

func TestUnackedMessagesCountWithoutAConsumer(t *testing.T) {
	eachVersion(t, func(r *rig) {
		r.answer("/api/queues", http.StatusOK, "["+r.fixture("queue-quorum-cancelled-consumer")+"]")
		r.next(shows(0, 1), named("cancel-quorum"))
	})
}

func TestStreamIsRefusedWithTheWayOut(t *testing.T) {
	eachVersion(t, func(r *rig) {
		r.answer("/api/queues", http.StatusOK, "["+r.fixture("queue-stream-totals")+"]")
		unsuitable := func(words string) condition {
			return func(s scalers.Reading) bool { return fails(words)(s) && errors.Is(s.Err, scalers.ErrUnsuitable) }
		}
		r.next(unsuitable("acks never lower"), named("missing", "stream"))
		query := matching(".*")
		r.next(unsuitable("excludePattern"), query)
		query.Exclude = regexp.MustCompile("stream")
		r.next(asleep, query)
	})
}

func TestFirstReadWaitsForASlowListOfNames(t *testing.T) {
	eachVersion(t, func(r *rig) {
		r.override(namesURI, func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(readTimeout / 2)
			_, _ = w.Write([]byte("[]"))
		})
		r.next(asleep, orEmpty("a"))
	})
}

func TestMissingQueueIsWhatTheQuerySays(t *testing.T) {
	eachSize(t, func(r *rig) {
		wake := scalers.Query{Queues: []string{"a"}, Missing: scalers.MissingWakes}
		r.next(fails(`queue "a" does not exist in vhost "jobs"`), named("a"))
		r.next(asleep, orEmpty("a"))
		r.throughout(2*forgetAfter, func(s scalers.Reading) bool { return s.NeedsWorker }, wake)
		r.declare(classic, "a")
		r.within(2*time.Second, asleep, wake)
		r.with(func() { delete(r.queues, "a") })
		r.within(2*time.Second, func(s scalers.Reading) bool { return s.NeedsWorker }, wake)
	})
}

func TestVanishedQueueIsAnErrorUntilItIsDeleted(t *testing.T) {
	eachSize(t, func(r *rig) {
		r.declare(classic, "job.a", "job.b")
		r.add("job.b", 1, 0)
		pattern := matching(`^job\.`)
		r.after(15*time.Second, pattern)
		r.with(func() { r.queues["job.a"].down = true })
		r.within(7*time.Second, fails(`"job.a"`), pattern)
		r.throughout(time.Minute, fails(`"job.a"`), pattern)
		r.next(fails(`"job.a"`), orEmpty("job.a"))
		r.next(shows(1, 0), named("job.b"))

		r.with(func() { delete(r.queues, "job.a") })
		r.within(7*time.Second, shows(1, 0), pattern)
	})
}

func TestQueueThatComesBackGivesItsWorkersTime(t *testing.T) {
	eachVersion(t, func(r *rig) {
		r.declare(classic, "a", "b")
		r.queues["a"].down = true
		r.next(fails("node may be down"), named("a"))
		r.with(func() { r.queues["a"].down = false })
		r.throughout(11*time.Second, recovering, named("a"))
		r.next(asleep, named("b"))
		r.within(2*time.Second, asleep, named("a"))
	})
}

func TestPatternFindsANewQueue(t *testing.T) {
	eachSize(t, func(r *rig) {
		r.next(asleep, matching("^new$"))
		r.declare(classic, "new")
		r.add("new", 1, 0)
		r.within(6*time.Second, shows(1, 0), matching("^new$"))
	})
}

func TestOddNamesAreRead(t *testing.T) {
	eachSize(t, func(r *rig) {
		names := []string{"a b", "a+b", "a/b", "50%", "a?b#c", "größe", ".", ".."}
		r.declare(classic, names...)
		r.after(15*time.Second, named(names...))
		for _, name := range names {
			r.add(name, 1, 0)
		}
		r.within(7*time.Second, shows(len(names), 0), named(names...))
		r.throughout(20*time.Second, shows(len(names), 0), named(names...))
	})
}

func TestOutageIsAnErrorAndThenRecovery(t *testing.T) {
	for name, outage := range map[string]http.HandlerFunc{
		"black hole": hang,
		"reset":      func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"gateway":    func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) },
	} {
		t.Run(name, func(t *testing.T) {
			eachSize(t, func(r *rig) {
				r.declare(classic, "a")
				r.after(20*time.Second, named("a"))
				r.override(anyURI, outage)
				r.throughout(40*time.Second, fails("management API"), named("a"))
				if _, err := r.try(named("a")); err == nil {
					r.Error("the Read itself did not fail")
				}
				r.restore()
				r.within(rabbit.RequestTimeout+readTimeout, func(s scalers.Reading) bool {
					if asleep(s) {
						r.Fatal("asleep straight after the outage")
					}
					return recovering(s)
				}, named("a"))
				r.throughout(10*time.Second, notAsleep, named("a"))
				r.within(5*time.Second, asleep, named("a"))
			})
		})
	}
}

func TestStalledQueueFailsOnlyItsOwnQueries(t *testing.T) {
	withRig(t, "4.2.5", func(r *rig) {
		r.declare(classic, "a", "stalled")
		r.declare(quorum, "b")
		healthy, stalled := named("a", "b"), named("stalled")
		r.after(15*time.Second, healthy, stalled)
		r.with(func() { r.queues["stalled"].stalled = true })
		r.next(fails(`queue "stalled"`), stalled, healthy)

		r.add("a", 1, 0)
		r.add("b", 1, 0)
		r.within(10*time.Second, shows(2, 0), healthy, stalled)
		for range 100 {
			r.within(2*time.Second, shows(2, 0), healthy, stalled)
			r.next(fails(`queue "stalled"`), stalled, healthy)
		}

		r.with(func() { r.queues["stalled"].stalled = false })
		r.within(rabbit.RequestTimeout+time.Second, shows(0, 0), stalled, healthy)
	})
}

func TestQueueStalledFromTheStartLeavesPatternsWorking(t *testing.T) {
	eachVersion(t, func(r *rig) {
		r.declare(classic, "job.a", "stalled")
		r.queues["stalled"].stalled = true
		r.add("job.a", 1, 0)
		time.Sleep(plainLag)
		r.throughout(time.Minute, shows(1, 0), matching(`^job\.`))
	})
}

func TestOldCountsAreNotRepeatedWhenNothingRenewsThem(t *testing.T) {
	withRig(t, "3.10.8", func(r *rig) {
		r.noStats = true
		r.declare(classic, "a", "stalled")
		r.next(asleep, named("a"))
		r.with(func() { r.queues["stalled"].stalled = true })
		r.throughout(time.Minute, fails("no answer"), named("a"))
	})
}
