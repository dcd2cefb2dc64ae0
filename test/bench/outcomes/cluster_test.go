//go:build bench

package main

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/test/cluster"
	"github.com/busyhold/busyhold/test/testbed"
)

const (
	// settle lets busyhold get over its first sight of a broker, and RabbitMQ count a new queue.
	settle = 22 * time.Second
	// stagger keeps the pods of different races from booting together.
	stagger = 25 * time.Second
	// drainLimit is how long pods may remain after the traffic has ended.
	drainLimit = 7 * time.Minute
	longGrace  = 5 * time.Minute
)

// These are small enough that two cores can run them all at once.
var clusterWorkloads = []struct {
	name string
	traffic
}{
	{"steady", traffic{Slots: 5, MaxPods: 10, Lasts: 360, Every: 5, Jobs: 1, Takes: []float64{45, 120, 75, 135, 60, 105, 90}, Deploys: []int{200}}},
	{"floods", traffic{Slots: 5, MaxPods: 10, Lasts: 361, Every: 180, Jobs: 1500, Takes: []float64{0.2}}},
}

func TestOnCluster(t *testing.T) {
	release := cluster.SharedRelease(t)
	var delay time.Duration
	for _, w := range clusterWorkloads {
		for _, broker := range []string{sidekiq, rabbitMQ} {
			t.Run(w.name+" "+broker, func(t *testing.T) {
				ns := cluster.NewNamespace(t)
				lanes := []*lane{newLane(ns, broker, busyhold, w.traffic), newLane(ns, broker, keda, w.traffic)}
				wait := settle + delay
				delay += stagger
				t.Parallel()
				time.Sleep(wait)
				defer narrate(t, release, ns.Name, time.Now())()
				save(t, clusterFile, race(t, w.name, lanes), func(old run) bool { return old.Workload == w.name && old.Broker == broker })
			})
		}
	}
}

// A lane is one scaler's Deployment and queue.
type lane struct {
	*cluster.Workload
	ns             *cluster.Namespace
	broker, scaler string
	traffic        traffic
	// pushed is when each job was. A job's name is its index.
	pushed []time.Time
}

func newLane(ns *cluster.Namespace, broker, scaler string, traffic traffic) *lane {
	worker := map[string]cluster.Worker{sidekiq: cluster.Sidekiq, rabbitMQ: cluster.RabbitMQ}[broker]
	deployed := ns.Deploy(cluster.Spec{Worker: worker, Name: scaler, Concurrency: traffic.Slots, Grace: longGrace, Edit: bootSlowly})
	scaling := cluster.Scaling{
		KEDA: scaler == keda, Max: traffic.MaxPods, Polling: time.Second, Cooldown: 15 * time.Second,
		Behavior: &autoscalingv2.HorizontalPodAutoscalerBehavior{
			ScaleUp: &autoscalingv2.HPAScalingRules{Policies: []autoscalingv2.HPAScalingPolicy{
				{Type: autoscalingv2.PodsScalingPolicy, Value: int32(traffic.MaxPods), PeriodSeconds: 1},
			}},
			ScaleDown: &autoscalingv2.HPAScalingRules{StabilizationWindowSeconds: new(int32(0))},
		},
	}
	if scaler == busyhold {
		scaling.Metadata = cluster.Metadata{"maxWait": "2m", "longestJob": "4m"}
	}
	deployed.ApplyScaling(scaling)
	return &lane{Workload: deployed, ns: ns, broker: broker, scaler: scaler, traffic: traffic}
}

// bootSlowly stands in for the time that a real application takes to load.
func bootSlowly(pod *corev1.PodTemplateSpec) {
	pod.Spec.InitContainers = []corev1.Container{{
		Name: "boot", Image: pod.Spec.Containers[0].Image, Command: []string{"sh", "-c", "trap exit TERM; sleep 20 & wait"},
	}}
}

// race gives every lane the same jobs and deploys at the same moments.
func race(t *testing.T, workload string, lanes []*lane) (runs []run) {
	start := time.Now()
	var feeding sync.WaitGroup
	for _, l := range lanes {
		feeding.Go(func() { l.feed(start) })
	}
	feeding.Wait()
	for ended := time.Now(); slices.ContainsFunc(lanes, (*lane).working) && time.Since(ended) < drainLimit; {
		time.Sleep(2 * time.Second)
	}
	for _, l := range lanes {
		r := l.outcome(start)
		r.Workload, r.LoadAverage = workload, testbed.LoadAverage(t)
		t.Logf("%+v", r)
		if l.working() {
			t.Errorf("%s still has jobs or pods %s after the traffic ended", l.scaler, drainLimit)
		}
		runs = append(runs, r)
	}
	return runs
}

func (l *lane) feed(start time.Time) {
	for second := 0; second < l.traffic.Lasts; second += l.traffic.Every {
		time.Sleep(time.Until(start.Add(time.Duration(second) * time.Second)))
		var jobs []cluster.Job
		for range l.traffic.Jobs {
			index := len(l.pushed)
			takes := l.traffic.Takes[index%len(l.traffic.Takes)]
			jobs = append(jobs, cluster.Job{Name: strconv.Itoa(index), Takes: time.Duration(takes * float64(time.Second))})
			l.pushed = append(l.pushed, time.Now())
		}
		l.Push(jobs...)
		if slices.Contains(l.traffic.Deploys, second) {
			l.ns.Kubectl("rollout", "restart", "deployment/"+l.Name)
		}
	}
}

func (l *lane) working() bool {
	hasPods := slices.ContainsFunc(l.History().Pods, func(p cluster.Pod) bool { return p.Gone.IsZero() })
	return hasPods || len(l.Attempts()) < len(l.pushed)
}

func (l *lane) outcome(start time.Time) run {
	history := l.History()
	r := run{
		Broker: l.broker, Scaler: l.scaler, Traffic: l.traffic,
		PodSeconds: seconds(history.PodTime()), PodsStarted: len(history.Pods), Interrupted: len(l.Interrupted()),
	}
	for _, change := range history.Replicas[1:] {
		r.Replicas = append(r.Replicas, [2]int{int(change.At.Sub(start).Seconds()), change.To})
	}

	firstOfJob, firstOnPod := map[string]time.Time{}, map[string]time.Time{}
	var ran time.Duration
	var finished int
	for _, attempt := range slices.Backward(l.Attempts()) {
		firstOfJob[attempt.Job], firstOnPod[attempt.Pod] = attempt.Started, attempt.Started
		if !attempt.Finished.IsZero() {
			ran, finished = ran+attempt.Finished.Sub(attempt.Started), finished+1
		}
	}
	r.JobSeconds = seconds(ran / time.Duration(max(finished, 1)))

	var waits, starts []float64
	for index, pushed := range l.pushed {
		wait := time.Since(pushed)
		if at, ok := firstOfJob[strconv.Itoa(index)]; ok {
			wait = at.Sub(pushed)
		}
		waits = append(waits, seconds(wait))
	}
	for pod, at := range firstOnPod {
		starts = append(starts, seconds(at.Sub(history.Pod(pod).Created)))
	}
	r.WaitP99 = quantile(waits, 0.99)
	if len(starts) > 0 {
		r.StartSeconds = quantile(starts, 0.5)
	}
	return r
}

// narrate logs busyhold's summary as it changes, which is what explains a poor result.
func narrate(t *testing.T, release *cluster.Release, namespace string, start time.Time) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		var said string
		for {
			select {
			case <-stopping:
				return
			case <-time.After(5 * time.Second):
			}
			triggers, err := release.Statuses(namespace, busyhold)
			if err != nil || len(triggers) == 0 {
				t.Log("no status:", err)
				continue
			}
			latest := slices.MaxFunc(triggers, func(a, b status.Trigger) int { return a.AskedAt.Compare(b.AskedAt) })
			if gist := fmt.Sprint(latest.WantedReplicas, latest.Reason, latest.Fallback); gist != said {
				said = gist
				t.Logf("%3.0f s %s %s", time.Since(start).Seconds(), latest.Summary, latest.Fallback)
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}
