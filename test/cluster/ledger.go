package cluster

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/busyhold/busyhold/test/testbed"
)

// The ledger is a Redis apart from any broker. A worker adds "started" to its
// workload's stream, waits on a list for the job's release, and adds "finished".
type ledger struct {
	host   string
	client *redis.Client
}

var sharedLedger = testbed.Shared(func(tb testing.TB) ledger {
	tb.Helper()
	ns := newNamespace(tb, "ledger", nil)
	return ledger{"redis." + ns.Name, ns.Redis().client}
})

// A Job is work for a [Workload].
type Job struct {
	// Name is unique in the workload, and has no spaces.
	Name string
	// Takes is how long it runs. If zero, it runs until [Workload.Release].
	Takes time.Duration
	// Due puts a Sidekiq job in the schedule, or with Retry among the retries.
	// It is a Celery task's ETA.
	Due   time.Time
	Retry bool
}

func (j Job) arguments() []string {
	return []string{j.Name, strconv.FormatFloat(j.Takes.Seconds(), 'f', -1, 64)}
}

// An Attempt is one run of a job, by its worker's own account.
type Attempt struct {
	Job, Pod string
	// Finished is zero while it runs, and for ever if it was interrupted.
	Started, Finished time.Time
}

// Push enqueues jobs in order.
func (w *Workload) Push(jobs ...Job) {
	w.tb.Helper()
	w.queue.push(jobs)
}

// Release lets jobs finish, now or as soon as they start.
func (w *Workload) Release(jobs ...string) {
	w.tb.Helper()
	for _, job := range jobs {
		must(w.tb, w.ledger.client.LPush(w.tb.Context(), w.ledgerKey()+":"+job, "go").Err())
	}
}

func (w *Workload) ledgerKey() string { return w.ns.Name + "/" + w.Name }

// Attempts returns every attempt so far, in the order in which they started.
func (w *Workload) Attempts() []Attempt {
	w.tb.Helper()
	entries, err := w.ledger.client.XRange(context.Background(), w.ledgerKey(), "-", "+").Result()
	must(w.tb, err)
	var attempts []Attempt
	latest := map[[2]string]int{}
	for _, entry := range entries {
		stamp, _, _ := strings.Cut(entry.ID, "-")
		millis, err := strconv.ParseInt(stamp, 10, 64)
		must(w.tb, err)
		job, pod := fmt.Sprint(entry.Values["job"]), fmt.Sprint(entry.Values["pod"])
		if entry.Values["event"] == "started" {
			latest[[2]string{job, pod}] = len(attempts)
			attempts = append(attempts, Attempt{Job: job, Pod: pod, Started: time.UnixMilli(millis)})
		} else {
			attempts[latest[[2]string{job, pod}]].Finished = time.UnixMilli(millis)
		}
	}
	return attempts
}

// Interrupted returns the attempts that will never finish, because their pod is
// gone or their job has started again.
func (w *Workload) Interrupted() []Attempt {
	w.tb.Helper()
	// In this order, a job that finishes just before its pod goes is not taken for interrupted.
	pods := w.History().Pods
	attempts := w.Attempts()
	var interrupted []Attempt
	for i, attempt := range attempts {
		if !attempt.Finished.IsZero() {
			continue
		}
		gone := slices.ContainsFunc(pods, func(p Pod) bool { return p.Name == attempt.Pod && p.Gone.After(attempt.Started) })
		again := slices.ContainsFunc(attempts[i+1:], func(a Attempt) bool { return a.Job == attempt.Job })
		if gone || again {
			interrupted = append(interrupted, attempt)
		}
	}
	return interrupted
}

// AwaitStarted returns the first attempt at each job, in the order in which they started.
func (w *Workload) AwaitStarted(jobs ...string) []Attempt {
	w.tb.Helper()
	return w.awaitAttempts("jobs to start", jobs, func(Attempt) bool { return true })
}

// AwaitFinished returns the attempt that finished each job, in the order in which they started.
func (w *Workload) AwaitFinished(jobs ...string) []Attempt {
	w.tb.Helper()
	return w.awaitAttempts("jobs to finish", jobs, func(a Attempt) bool { return !a.Finished.IsZero() })
}

func (w *Workload) awaitAttempts(what string, jobs []string, wanted func(Attempt) bool) []Attempt {
	w.tb.Helper()
	var found []Attempt
	w.ns.Await(what, func() error {
		found = nil
		missing := slices.Clone(jobs)
		for _, attempt := range w.Attempts() {
			if i := slices.Index(missing, attempt.Job); i >= 0 && wanted(attempt) {
				found, missing = append(found, attempt), slices.Delete(missing, i, i+1)
			}
		}
		if len(missing) > 0 {
			return fmt.Errorf("%v of %s did not", missing, w.Name)
		}
		return nil
	})
	return found
}
