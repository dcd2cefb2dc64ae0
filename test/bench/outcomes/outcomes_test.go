//go:build bench

package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/test/cluster"
)

const (
	// stagger lets races overlap, but not the booting of their pods.
	stagger = 70 * time.Second
	// settle lets busyhold get over its first sight of a broker, and RabbitMQ count a new queue.
	settle = 22 * time.Second
	// timeLimit ends a race, since a job that is always interrupted never finishes.
	timeLimit = 250 * time.Second
)

func TestOutcomes(t *testing.T) {
	release := cluster.SharedRelease(t)
	next := time.Now()
	for seed := uint64(1); seed <= *seeds; seed++ {
		for _, w := range workloads {
			// All at once would be more pods than a small machine can start.
			for _, heat := range groupBy(w.contenders, func(c contender) string { return c.grace.String() }) {
				t.Run(fmt.Sprint(w.name, " ", seed, " ", heat[0].grace), func(t *testing.T) {
					turn := next
					next = next.Add(stagger)
					t.Parallel()
					time.Sleep(time.Until(turn))
					runs := race(t, release, w, heat, seed)
					save(t, runsFile, runs, func(old run) bool {
						return slices.ContainsFunc(runs, func(r run) bool { return inOrder(old, r) == 0 })
					})
				})
			}
		}
	}
}

// A lane is one contender's Deployment and queue.
type lane struct {
	contender
	*cluster.Workload
	// pushed is when each job was. A job's name is its index.
	pushed []time.Time
	lag    time.Duration
}

// race gives every contender the same jobs at the same moments.
func race(t *testing.T, release *cluster.Release, w workload, heat []contender, seed uint64) []run {
	ns := cluster.NewNamespace(t)
	var lanes []*lane
	for _, c := range heat {
		l := &lane{contender: c, Workload: ns.Deploy(cluster.Spec{Worker: w.worker, Name: c.id, Concurrency: w.concurrency, Grace: c.grace})}
		l.Autoscale(c.scaling())
		lanes = append(lanes, l)
	}
	time.Sleep(settle)

	arrivals := w.arrivals(rand.New(rand.NewPCG(seed, 0)))
	start := time.Now()
	defer narrate(t, release, ns.Name, start)()
	var feeding sync.WaitGroup
	for _, l := range lanes {
		feeding.Go(func() { l.feed(arrivals, start) })
	}
	feeding.Wait()
	if t.Failed() {
		t.FailNow()
	}
	for time.Since(start) < timeLimit && slices.ContainsFunc(lanes, (*lane).working) {
		time.Sleep(time.Second)
	}

	var runs []run
	for _, l := range lanes {
		r := l.outcome(start)
		r.Workload, r.Seed, r.LoadAverage = w.name, seed, loadAverage(t)
		t.Logf("%+v", r)
		for _, attempt := range l.Interrupted() {
			t.Logf("%s began job %s at %.1f s, and was told to stop at %.1f s", attempt.Pod, attempt.Job,
				attempt.Started.Sub(start).Seconds(), l.History().Pod(attempt.Pod).Stopped.Sub(start).Seconds())
		}
		runs = append(runs, r)
	}
	return runs
}

func (l *lane) feed(arrivals []arrival, start time.Time) {
	for i, a := range arrivals {
		time.Sleep(time.Until(start.Add(a.at)))
		l.pushed, l.lag = append(l.pushed, time.Now()), max(l.lag, time.Since(start)-a.at)
		l.Push(cluster.Job{Name: strconv.Itoa(i), Takes: a.takes})
	}
}

func (l *lane) podsLeft() int {
	return len(slices.DeleteFunc(l.History().Pods, func(p cluster.Pod) bool { return !p.Gone.IsZero() }))
}

func (l *lane) working() bool { return l.podsLeft() > 0 || l.outcome(time.Now()).Unfinished > 0 }

func (l *lane) outcome(start time.Time) run {
	history := l.History()
	r := run{
		Contender: l.name, Jobs: len(l.pushed), PushLag: seconds(l.lag),
		PodSeconds: seconds(history.PodTime()), IdleSeconds: seconds(history.PodTime() - l.busyTime()),
		PodsStarted: len(history.Pods), PodsLeft: l.podsLeft(),
	}
	for _, change := range history.Replicas[1:] {
		r.Replicas = append(r.Replicas, [2]float64{seconds(change.At.Sub(start).Round(100 * time.Millisecond)), float64(change.To)})
	}
	r.Interrupted = len(groupBy(l.Interrupted(), func(a cluster.Attempt) string { return a.Job }))

	started, finished := map[string]time.Time{}, map[string]bool{}
	for _, attempt := range slices.Backward(l.Attempts()) {
		started[attempt.Job] = attempt.Started
		if !attempt.Finished.IsZero() {
			finished[attempt.Job] = true
			r.LastFinish = max(r.LastFinish, seconds(attempt.Finished.Sub(start)))
		}
	}
	r.Unfinished = r.Jobs - len(finished)

	var waits []float64
	var total time.Duration
	for i, pushed := range l.pushed {
		wait := time.Since(pushed)
		if at, ok := started[strconv.Itoa(i)]; ok {
			wait = at.Sub(pushed)
		}
		waits, total = append(waits, float64(wait)), total+wait
	}
	r.WaitMean, r.WaitP95 = seconds(total/time.Duration(r.Jobs)), seconds(time.Duration(quantile(waits, 0.95)))
	return r
}

// busyTime adds up the time in which each pod ran at least one job.
func (l *lane) busyTime() (total time.Duration) {
	for _, attempts := range groupBy(l.Attempts(), func(a cluster.Attempt) string { return a.Pod }) {
		slices.SortFunc(attempts, func(a, b cluster.Attempt) int { return a.Started.Compare(b.Started) })
		var counted time.Time
		for _, a := range attempts {
			if a.Started.After(counted) {
				counted = a.Started
			}
			if end := cmp.Or(a.Finished, l.History().Pod(a.Pod).Gone, time.Now()); end.After(counted) {
				total, counted = total+end.Sub(counted), end
			}
		}
	}
	return total
}

// narrate logs busyhold's reasons as they change, which is what explains a poor result.
func narrate(t *testing.T, release *cluster.Release, namespace string, start time.Time) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		said := map[string]string{}
		for {
			select {
			case <-stopping:
				return
			case <-time.After(3 * time.Second):
			}
			triggers, err := release.Statuses(namespace, "")
			if err != nil {
				t.Log(err)
			}
			for _, replicas := range groupBy(triggers, func(s status.Trigger) string { return s.Name }) {
				s := slices.MaxFunc(replicas, func(a, b status.Trigger) int { return a.AskedAt.Compare(b.AskedAt) })
				if gist := fmt.Sprint(s.WantedReplicas, s.Reason, s.Fallback); gist != said[s.Name] {
					said[s.Name] = gist
					t.Logf("%3.0f s %s %s", time.Since(start).Seconds(), s.Summary, s.Fallback)
				}
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}
