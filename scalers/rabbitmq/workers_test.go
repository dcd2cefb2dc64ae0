package rabbitmq

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/busyhold/busyhold/scalers"
)

func worker(s scalers.Snapshot, name string) scalers.Worker {
	for _, w := range s.Workers {
		if w.ID == name {
			return w
		}
	}
	return scalers.Worker{}
}

// removable is met when the policy would let the worker's pod go.
func removable(name string) condition {
	return func(s scalers.Snapshot) bool {
		w := worker(s, name)
		return w.ID != "" && len(w.Jobs) == 0 && !w.Unsure && s.Untraced == ""
	}
}

func not(c condition) condition { return func(s scalers.Snapshot) bool { return !c(s) } }

func traced(s scalers.Snapshot) bool { return s.Err == nil && s.Untraced == "" }

func untraced(words string) condition {
	return func(s scalers.Snapshot) bool { return s.Err == nil && strings.Contains(s.Untraced, words) }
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

		start := time.Now().Add(pollInterval)
		job := func(count int, selected bool) scalers.Job {
			return scalers.Job{Count: count, Selected: selected, Started: start, Earlier: true, Renewed: start}
		}
		want := []scalers.Worker{
			{Label: "worker-7d9f-abcde", Listening: true, Prefetches: true, Slots: 2, Jobs: []scalers.Job{job(2, true), job(4, false)}},
			{Label: "worker-7d9f-multi", Jobs: []scalers.Job{job(4, false)}},
			{Label: "worker-get", Jobs: []scalers.Job{job(1, true)}},
			{Label: "worker-cancelled", Jobs: []scalers.Job{job(2, true)}},
			{Label: "worker-autoack", Listening: true, AutoAck: true},
		}
		for i := range want {
			want[i].Address = "127.0.0.1"
		}
		got := r.after(15*time.Second, named("classic", "autoack"))
		if diff := cmp.Diff(want, got.Workers, cmpopts.IgnoreFields(scalers.Worker{}, "ID"), cmpopts.EquateApproxTime(pollInterval)); diff != "" {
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
		if w := worker(s, "busy"); len(w.Jobs) != 1 || !w.Jobs[0].Selected || w.Jobs[0].Earlier || w.Label != "pod-busy" {
			r.Errorf("%+v", w)
		}

		r.finish("busy", "a")
		r.next(func(s scalers.Snapshot) bool { return asleep(s) && removable("busy")(s) }, named("a"))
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
			if s := r.poll(named("a")); i > 30 && !s.Unsure {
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
		r.throughout(time.Minute, func(s scalers.Snapshot) bool {
			w := worker(s, "w")
			return traced(s) && (w.Unsure || len(w.Jobs) == 1 && w.Jobs[0].Selected && !w.Listening)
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
			if jobs := worker(s, name).Jobs; len(jobs) != 1 || jobs[0].Selected {
				r.Errorf("%s has %+v", name, jobs)
			}
		}
		if len(s.Workers) != 3 {
			r.Errorf("%+v", s.Workers)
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
			if time.Since(long.Started) < time.Minute || time.Since(short.Started) > 5*time.Second {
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
		if job := worker(r.poll(named("a")), "w").Jobs[0]; time.Since(job.Started) < 15*time.Second || time.Since(job.Renewed) > channelLag+time.Second {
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

func TestJobOfAConnectionThatIsNoWorkerYetIsDatedUntilItIsReported(t *testing.T) {
	withRig(t, "4.2.5", func(r *rig) {
		r.consume("publisher", 0)
		r.fleet(classic, 1, "w")
		began := time.Now()
		r.get("publisher", "a")
		r.take("publisher", "a")
		r.throughout(time.Minute, func(s scalers.Snapshot) bool {
			inDoubt := s.Unsure && !s.UnsureSince.IsZero() && !s.UnsureSince.After(began)
			return inDoubt || len(worker(s, "publisher").Jobs) == 1
		}, named("a"))
		r.next(func(s scalers.Snapshot) bool { return !s.Unsure }, named("a"))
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
				r.next(lacks("channel-tracing", words), named("a"))
				for range 60 {
					r.within(time.Second, shows(0, 1), named("a"))
				}
				r.finish("w", "a")
				r.next(asleep, named("a"))

				r.restore()
				r.with(func() { r.tags = []string{"administrator"} })
				r.within(35*time.Second, removable("w"), named("a"))
				r.next(not(lacks("channel-tracing", "")), named("a"))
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
		if w := worker(r.after(time.Minute, named("a")), "new"); !w.Unsure || w.Address != "10.1.1.1" {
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
				r.throughout(step.wait, func(s scalers.Snapshot) bool {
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
				r.throughout(time.Minute, func(s scalers.Snapshot) bool {
					w, since := worker(s, "w"), time.Now()
					if w.Unsure {
						since = w.UnsureSince
					}
					for _, job := range w.Jobs {
						since = earlier(since, job.Earliest)
					}
					return !since.IsZero() && !since.After(began)
				}, named("a"))
				r.finish("w", "a")
			}
		})
	}
}

func TestClientsAreTheConnectionsOfEveryQueue(t *testing.T) {
	eachVersion(t, func(r *rig) {
		r.consume("elsewhere", 1, "other")
		r.fleet(classic, 1, "w")
		want := map[string]bool{"10.0.0.1": true, "pod-elsewhere": true, "10.0.0.2": true, "pod-w": true}
		if diff := cmp.Diff(want, r.poll(named("a")).Clients); diff != "" {
			r.Error(diff)
		}
	})
}
