package rabbitmq

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/busyhold/busyhold/scalers"
)

func worker(s scalers.Reading, name string) *scalers.Worker {
	for _, w := range s.Roster.All() {
		if w.ID == name {
			return w
		}
	}
	return &scalers.Worker{}
}

// removable is met when the policy would let the worker's pod go.
func removable(name string) condition {
	return func(s scalers.Reading) bool {
		w := worker(s, name)
		return w.ID != "" && len(w.Jobs) == 0 && !unsure(s, w) && !hasUnreportedJob(s) && traced(s)
	}
}

func not(c condition) condition { return func(s scalers.Reading) bool { return !c(s) } }

func traced(s scalers.Reading) bool { return s.Err == nil && s.Problem(scalers.WorkersUntraced) == "" }

func hasUnreportedJob(s scalers.Reading) bool {
	reported := 0
	for _, w := range s.Roster.All() {
		for _, job := range w.Jobs {
			reported += job.Count
		}
	}
	return countsAreLate(s) || reported < total(s).unacked
}

// fleet starts workers on the queue "a", and waits until they are known to be idle.
func (r *rig) fleet(kind string, prefetch int, names ...string) {
	r.declare(kind, "a", "other")
	for _, name := range names {
		r.consume(name, prefetch, "a")
	}
	r.after(30*time.Second, named("a"))
}

func TestCapturedChannelsBecomeWorkers(t *testing.T) {
	eachVersion(t, func(r *rig) {
		r.answer("/api/vhosts/jobs/channels", http.StatusOK, r.fixture("channels"))
		r.answer("/api/vhosts/jobs/connections", http.StatusOK, r.fixture("connections"))
		r.answer("/api/consumers/jobs", http.StatusOK, r.fixture("consumers"))
		r.declare(classic, "classic", "autoack")
		r.add("classic", 3, 2)

		pool := func(queue string) scalers.Pool { return scalers.Pool{Queues: []string{queue}, Slots: 2} }
		want := map[string]*scalers.Worker{
			"worker-7d9f-abcde": {
				Taking: true, Prefetches: true, Slots: 6,
				Pools: []scalers.Pool{pool("classic"), pool("quorum"), pool("stream")},
				Jobs:  []scalers.Job{{Count: 2, Queue: "classic"}, {Count: 2, Queue: "quorum"}, {Count: 2, Queue: "stream"}},
			},
			"worker-get":       {Jobs: []scalers.Job{{Count: 1}}},
			"worker-cancelled": {Jobs: []scalers.Job{{Count: 2}}},
			"worker-autoack":   {Taking: true, Pools: []scalers.Pool{{Queues: []string{"autoack"}, AutoAck: true}}},
		}
		got := map[string]*scalers.Worker{}
		for _, w := range r.after(15*time.Second, named("classic", "autoack")).Roster.All() {
			if want[w.Label] != nil && w.Address == "127.0.0.1" {
				got[w.Label] = w
			}
		}
		if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(scalers.Worker{}, "ID", "Address", "Label"), cmpopts.IgnoreTypes(time.Time{})); diff != "" {
			r.Error(diff)
		}
	})
}

func TestIdleWorkerIsRemovableOnceTheStatisticsHaveCaughtUp(t *testing.T) {
	eachVersion(t, func(r *rig) {
		r.fleet(classic, 1, "busy", "idle")
		r.next(removable("idle"), named("a"))
		r.take("busy", "a")
		r.throughout(channelLag, not(removable("idle")), named("a"))
		s := r.within(18*time.Second, removable("idle"), named("a"))
		if w := worker(s, "busy"); len(w.Jobs) != 1 || w.Jobs[0].Queue != "a" || w.Jobs[0].StartedAfter.IsZero() || w.Label != "pod-busy" {
			r.Errorf("%+v", w)
		}

		r.finish("busy", "a")
		r.next(func(s scalers.Reading) bool { return asleep(s) && removable("busy")(s) }, named("a"))
	})
}

func TestJobThatEndsPutsNoIdleWorkerInDoubt(t *testing.T) {
	eachVersion(t, func(r *rig) {
		r.fleet(classic, 1, "long", "short", "idle")
		r.take("long", "a")
		r.take("short", "a")
		r.after(30*time.Second, named("a"))
		r.finish("short", "a")
		r.throughout(time.Minute, removable("idle"), named("a"))
		r.next(removable("short"), named("a"))
	})
}

func TestQuorumQueueWithWorkersSleepsSoonAfterItsLastJob(t *testing.T) {
	for _, takes := range []time.Duration{time.Second, 30 * time.Second} {
		eachSize(t, func(r *rig) {
			r.fleet(quorum, 1, "w")
			r.take("w", "a")
			r.after(takes, named("a"))
			r.finish("w", "a")
			r.after(24*time.Second, named("a"))
			r.throughout(20*time.Second, asleep, named("a"))
		})
	}
}

func TestJobsTooShortForTheCountsKeepAQuorumQueueAwake(t *testing.T) {
	eachVersion(t, func(r *rig) {
		r.fleet(quorum, 1, "w")
		for i := range 100 {
			r.take("w", "a")
			r.finish("w", "a")
			if s := r.poll(named("a")); i > 30 && !countsAreLate(s) {
				r.Fatalf("%+v", s)
			}
		}
		r.within(25*time.Second, asleep, named("a"))
	})
}

func TestCancelledConsumerKeepsItsJob(t *testing.T) {
	eachVersion(t, func(r *rig) {
		r.fleet(classic, 1, "w")
		r.take("w", "a")
		r.with(func() { r.channels["w"].queues = nil })
		r.throughout(time.Minute, func(s scalers.Reading) bool {
			w := worker(s, "w")
			return traced(s) && (hasUnreportedJob(s) || len(w.Jobs) == 1 && w.Jobs[0].Queue == "a" && !w.Taking)
		}, named("a"))
	})
}

func TestJobOfAnotherQueueIsShownButKeepsNothingAwake(t *testing.T) {
	eachVersion(t, func(r *rig) {
		r.fleet(classic, 1, "w")
		r.consume("both", 1, "a", "other")
		r.consume("beside", 1, "other")
		r.consume("foreign", 1, "other")
		r.with(func() { r.channels["beside"].peer = r.channels["w"].peer })
		for _, name := range []string{"both", "beside", "foreign"} {
			r.take(name, "other")
		}
		r.throughout(15*time.Second, asleep, named("a"))
		s := r.poll(named("a"))
		for _, name := range []string{"both", "beside"} {
			if jobs := worker(s, name).Jobs; len(jobs) != 1 || jobs[0].Queue != "other" {
				r.Errorf("%s has %+v", name, jobs)
			}
		}
	})
}

func TestTrickleBesideALongJobStaysTraced(t *testing.T) {
	for _, kind := range []string{classic, quorum} {
		eachVersion(t, func(r *rig) {
			r.fleet(kind, 1, "long", "short")
			r.take("long", "a")
			for range 60 {
				r.take("short", "a")
				r.throughout(1500*time.Millisecond, traced, named("a"))
				r.finish("short", "a")
			}
			r.take("short", "a")
			s := r.poll(named("a"))
			long, short := worker(s, "long").Jobs[0], worker(s, "short").Jobs[0]
			if long.AgeAtLeast(time.Now()) < time.Minute || time.Since(short.StartedAfter) > 20*time.Second {
				r.Errorf("at %v: long %+v, short %+v", time.Now(), long, short)
			}
		})
	}
}

func TestShortJobsDoNotHideALongOneOnTheSameConnection(t *testing.T) {
	eachVersion(t, func(r *rig) {
		r.fleet(classic, 2, "w")
		r.take("w", "a")
		for range 60 {
			r.take("w", "a")
			r.finish("w", "a")
			r.poll(named("a"))
		}
		if job := worker(r.poll(named("a")), "w").Jobs[0]; time.Since(job.StartedAfter) < 30*time.Second || job.AgeAtLeast(time.Now()) > channelLag+time.Second {
			r.Errorf("at %v: %+v", time.Now(), job)
		}
	})
}

func TestWorkThatNoChannelHoldsIsUntraced(t *testing.T) {
	eachVersion(t, func(r *rig) {
		r.fleet(classic, 1, "w")
		r.add("a", 0, 1)
		r.throughout(time.Minute, not(removable("w")), named("a"))
		r.next(untraced("1 unacked"), named("a"))
		r.add("a", 0, -1)
		r.next(removable("w"), named("a"))
	})
}

func TestPrefetchedJobIsNotDatedFromItsDelivery(t *testing.T) {
	for _, ratesMode := range []string{"basic", "none"} {
		withRig(t, "4.2.5", func(r *rig) {
			r.ratesMode = ratesMode
			r.fleet(classic, 5, "w")
			delivered := time.Now()
			r.hold("w", "a", holding{unacked: 5, delivered: 5})
			for range 4 {
				r.after(time.Minute, named("a"))
				r.finish("w", "a")
			}
			job := worker(r.after(15*time.Second, named("a")), "w").Jobs[0]
			if job.AgeAtLeast(time.Now()) > 15*time.Second || job.StartedAfter.IsZero() || job.StartedAfter.After(delivered) {
				r.Errorf("at %v: %+v", time.Now(), job)
			}
		})
	}
}

func TestJobFromBeforeTheFirstReadHasNoUpperBound(t *testing.T) {
	withRig(t, "4.2.5", func(r *rig) {
		r.declare(classic, "a")
		r.consume("w", 2, "a")
		r.take("w", "a")
		time.Sleep(time.Hour)
		// A channel can be listed without its statistics.
		r.answer("/api/vhosts/jobs/channels", http.StatusOK, "[]")
		r.after(5*time.Second, named("a"))
		r.restore()
		if job := worker(r.after(5*time.Second, named("a")), "w").Jobs[0]; !job.StartedAfter.IsZero() {
			r.Errorf("%+v", job)
		}
	})
}

func TestIdleWorkerThatTakesAJobIsNotRemovableWhileChannelsAreReadSeldom(t *testing.T) {
	withRig(t, "4.2.5", func(r *rig) {
		for i := range 2000 {
			r.consume(fmt.Sprint("other-", i), 1, "other")
		}
		r.fleet(classic, 1, "long", "late")
		r.take("long", "a")
		r.within(5*time.Minute, removable("late"), named("a"))
		r.take("late", "a")
		r.throughout(90*time.Second, not(removable("late")), named("a"))
	})
}

func TestTracingTroubleIsNamedAndLeavesTheCounts(t *testing.T) {
	const channels = "/api/vhosts/jobs/channels"
	for words, trouble := range map[string]func(*rig){
		`"monitoring" tag`: func(r *rig) { r.with(func() { r.tags = []string{"management"} }) },
		"collector is off": func(r *rig) { r.answer(channels, http.StatusBadRequest, r.fixture("error-channels-collector-off")) },
		"no answer":        func(r *rig) { r.override(channels, hang) },
	} {
		t.Run(words, func(t *testing.T) {
			eachVersion(t, func(r *rig) {
				r.fleet(classic, 1, "w")
				r.take("w", "a")
				trouble(r)
				r.within(35*time.Second, untraced(words), named("a"))
				for range 60 {
					r.within(time.Second, shows(0, 1), named("a"))
				}
				r.finish("w", "a")
				r.next(asleep, named("a"))

				r.restore()
				r.with(func() { r.tags = []string{"administrator"} })
				r.within(35*time.Second, removable("w"), named("a"))
			})
		})
	}
}

func TestConsumerWithoutChannelStatisticsStaysUnsure(t *testing.T) {
	eachVersion(t, func(r *rig) {
		r.fleet(classic, 1, "busy")
		r.answer("/api/consumers", http.StatusOK, `[
			{"queue":{"name":"a"},"channel_details":{"name":"busy (1)"}},
			{"queue":{"name":"a"},"channel_details":{"name":"new (1)","peer_host":"::ffff:10.1.1.1"}},
			{"queue":{"name":"a"},"channel_details":[]}]`)
		r.take("busy", "a")
		s := r.after(time.Minute, named("a"))
		if w := worker(s, "new"); !unsure(s, w) || w.Address != "10.1.1.1" {
			r.Errorf("%+v", w)
		}
	})
}

// Each step changes the queue's count, as far as a poll can tell: no scaler
// could see one job end and another begin between two polls.
func TestBusyWorkerIsNeverRemovable(t *testing.T) {
	names := []string{"w0", "w1", "w2"}
	type step struct {
		worker string
		wait   time.Duration
	}
	steps := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
		return step{rapid.SampledFrom(names).Draw(t, "worker"), time.Duration(rapid.IntRange(1, 30).Draw(t, "wait")) * time.Second}
	}), 5, 12)
	for seed := range 20 {
		withRig(t, "4.2.5", func(r *rig) {
			r.fleet(classic, 1, names...)
			busy := map[string]bool{}
			for _, step := range steps.Example(seed) {
				if busy[step.worker] = !busy[step.worker]; busy[step.worker] {
					r.take(step.worker, "a")
				} else {
					r.finish(step.worker, "a")
				}
				r.throughout(step.wait, func(s scalers.Reading) bool {
					for _, name := range names {
						if busy[name] && removable(name)(s) {
							return false
						}
					}
					return traced(s)
				}, named("a"))
			}
		})
	}
}

func TestJobIsNeverDatedLaterThanItBegan(t *testing.T) {
	for _, kind := range []string{classic, quorum} {
		eachVersion(t, func(r *rig) {
			r.fleet(kind, 1, "w")
			for _, pause := range []time.Duration{0, time.Second, 30 * time.Second} {
				r.after(pause, named("a"))
				began := time.Now()
				r.take("w", "a")
				r.after(publishLag, named("a"))
				r.throughout(time.Minute, func(s scalers.Reading) bool {
					w := worker(s, "w")
					since := w.AsOf
					for _, job := range w.Jobs {
						since = job.StartedAfter
					}
					return !since.IsZero() && !since.After(began)
				}, named("a"))
				r.finish("w", "a")
			}
		})
	}
}
