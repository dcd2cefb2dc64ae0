package metrics

import (
	"math"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/busyhold/busyhold/internal/status"
)

// historyMetrics are the figures of busyhold report, for periods longer than it remembers.
type historyMetrics struct {
	covered, pods, trialPods, maxWait *prometheus.Desc
	oldestJob, longestJob, finish     *prometheus.Desc
	interrupted, stopped              *prometheus.Desc
}

func newHistoryMetrics(describe func(name, help string, labels []string, more ...string) *prometheus.Desc, workload, trigger []string) historyMetrics {
	return historyMetrics{
		covered: describe("busyhold_workload_covered_seconds_total", "Time for which the workload's jobs could be counted.", workload),
		pods: describe("busyhold_workload_pod_seconds_total", "Time that pods have spent on a node, busy with a job or idle.",
			workload, "state"),
		trialPods: describe("busyhold_workload_trial_pod_seconds_total", "Under observeOnly, the pod time that ran, and the estimate of what busyhold would have asked for.",
			workload, "pods"),
		maxWait: describe("busyhold_workload_max_wait_seconds_total", "Time in which maxWait was met, or was missed by some waiting job.",
			workload, "state"),
		interrupted: describe("busyhold_jobs_interrupted_total", "Jobs whose worker stopped before they ended.", workload, "cause"),
		stopped: describe("busyhold_jobs_on_stopped_pods_total", "Jobs on pods that stopped, by what became of them.",
			workload, "outcome"),
		finish: describe("busyhold_workload_time_to_finish_seconds", "The part of the grace period that the pods' spec gives a job.", workload),
		oldestJob: describe("busyhold_trigger_oldest_job_seconds", "Lower and upper bound of the age of the longest-running job. The upper may be +Inf. Absent while none is seen.",
			trigger, "bound"),
		longestJob: describe("busyhold_trigger_longest_job_seconds", "The trigger's longestJob. Absent without one.", trigger),
	}
}

// collectWorkload leaves out what has never been known, since 0 would mislead.
func (m historyMetrics) collectWorkload(s series, t status.Trigger) {
	f := t.Totals
	if f == nil {
		return
	}
	s.counter(m.covered, float64(f.Covered))
	if f.PodsSeen > 0 {
		s.with("busy").counter(m.pods, float64(f.BusyPods))
		s.with("idle").counter(m.pods, float64(f.Pods-f.BusyPods))
	}
	// An alert needs these at 0 before the first job, but a workload that has never had a pod can do without.
	if f.MostPods > 0 {
		m.collectStopped(s, f.StoppedJobs)
	}
	if f.Trial > 0 {
		s.with("ran").counter(m.trialPods, float64(f.TrialPods))
		s.with("estimate").counter(m.trialPods, float64(f.AskedPods))
	}
	if f.WithMaxWait > 0 {
		s.with("met").counter(m.maxWait, float64(f.WithMaxWait-f.Late))
		s.with("missed").counter(m.maxWait, float64(f.Late))
	}
	if t.FinishSeconds > 0 {
		s.gauge(m.finish, t.FinishSeconds)
	}
}

func (m historyMetrics) collectStopped(s series, jobs status.StoppedJobs) {
	var interrupted int64
	for _, cause := range status.StopCauses() {
		n := *jobs.Counter(status.Interrupted, cause)
		s.with(string(cause)).counter(m.interrupted, float64(n))
		interrupted += n
	}
	s.with(string(status.Interrupted)).counter(m.stopped, float64(interrupted))
	s.with(string(status.Finished)).counter(m.stopped, float64(jobs.Finished))
	s.with(string(status.Unknown)).counter(m.stopped, float64(jobs.Unknown))
}

func (m historyMetrics) collectTrigger(s series, t status.Trigger) {
	if age := t.OldestJob; age != (status.Age{}) {
		upper := age.AtMost().Seconds()
		if age.Unbounded {
			upper = math.Inf(1)
		}
		s.with("lower").gauge(m.oldestJob, age.AtLeast().Seconds())
		s.with("upper").gauge(m.oldestJob, upper)
	}
	if t.LongestJobSeconds > 0 {
		s.gauge(m.longestJob, t.LongestJobSeconds)
	}
}
