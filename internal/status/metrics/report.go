package metrics

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/busyhold/busyhold/internal/status"
)

// A reportCollector reads the engine at each scrape, so the series of a
// forgotten trigger go with it.
type reportCollector struct {
	report func() status.Report
	all    []*prometheus.Desc

	replicas                                       *prometheus.Desc
	info, up, readingAge, active, jobs             *prometheus.Desc
	wanted, kept, fallback, holding, failedDefence *prometheus.Desc
	oldestWait, maxWait, warning                   *prometheus.Desc
	history                                        historyMetrics
	brokerUp, reads, readErrors, readDuration      *prometheus.Desc
}

func newReportCollector(report func() status.Report) *reportCollector {
	c := &reportCollector{report: report}
	describe := func(name, help string, labels []string, more ...string) *prometheus.Desc {
		d := prometheus.NewDesc(name, help, slices.Concat(labels, more), nil)
		c.all = append(c.all, d)
		return d
	}
	// Prometheus would rename a label called namespace, which it sets to our own.
	workload := []string{"workload_namespace", "workload"}
	trigger := []string{"workload_namespace", "workload", "trigger"}
	broker := []string{"broker", "source"}

	c.replicas = describe("busyhold_workload_replicas", "Replicas that the workload is set to.", workload)

	c.info = describe("busyhold_trigger_info", "Always 1. The labels give the mode in force, and what decided the value.",
		trigger, "source", "broker", "mode", "reason")
	c.up = describe("busyhold_trigger_up", "1 if KEDA gets a value, 0 if it gets an error.", trigger)
	c.readingAge = describe("busyhold_trigger_reading_age_seconds", "Time since the last attempt to read the trigger's queues began.", trigger)
	c.active = describe("busyhold_trigger_active", "1 if KEDA is told that the trigger is active.", trigger)
	c.jobs = describe("busyhold_trigger_jobs", "Jobs that are waiting, due or running.", trigger, "state")
	c.wanted = describe("busyhold_trigger_wanted_replicas", "Replicas that the value calls for, before the HPA's limits.", trigger)
	c.kept = describe("busyhold_trigger_kept_pods", "Pods that are kept whatever the demand.", trigger)
	c.fallback = describe("busyhold_trigger_fallback", "1 if idle-first is wanted, and hold is in force instead.", trigger)
	c.holding = describe("busyhold_trigger_holding_seconds", "Time for which every pod has been kept although demand called for fewer.", trigger)
	c.failedDefence = describe("busyhold_trigger_defence_failed", "1 for each safeguard that does not work at the moment. Absent while it works.",
		trigger, "defence")
	c.oldestWait = describe("busyhold_trigger_oldest_wait_seconds", "Time for which the longest-waiting job has waited.", trigger)
	c.maxWait = describe("busyhold_trigger_max_wait_seconds", "The trigger's maxWait for the queues with no exception. Absent without one.", trigger)
	c.warning = describe("busyhold_trigger_warning", "1 for each way in which longestJob or maxWait is not being met. Absent otherwise.",
		trigger, "reason")

	c.history = newHistoryMetrics(describe, workload, trigger)

	c.brokerUp = describe("busyhold_broker_up", "1 if the last read succeeded, with each of the credentials in use.", broker)
	c.reads = describe("busyhold_broker_reads_total", "Reads of the broker, failed ones included.", broker)
	c.readErrors = describe("busyhold_broker_read_errors_total", "Reads of the broker that failed.", broker)
	c.readDuration = describe("busyhold_broker_read_seconds_total", "Time spent reading the broker.", broker)
	return c
}

func (c *reportCollector) Describe(out chan<- *prometheus.Desc) {
	for _, d := range c.all {
		out <- d
	}
}

func (c *reportCollector) Collect(out chan<- prometheus.Metric) {
	report := c.report()
	for triggers := range report.Workloads() {
		first := triggers[0]
		workload := series{out, []string{first.Namespace, first.Name}}
		if first.Replicas != nil {
			workload.gauge(c.replicas, float64(*first.Replicas))
		}
		c.history.collectWorkload(workload, first)
		for _, t := range triggers {
			c.collectTrigger(workload.with(strconv.Itoa(t.Index)), t, report.Now)
		}
	}
	for _, b := range sumByName(report.Brokers) {
		broker := series{out, []string{b.Name, b.Source}}
		broker.gauge(c.brokerUp, oneIf(b.Error == "" && b.Reads > 0))
		broker.counter(c.reads, float64(b.Reads))
		broker.counter(c.readErrors, float64(b.ReadErrors))
		broker.counter(c.readDuration, b.ReadSeconds)
	}
}

func (c *reportCollector) collectTrigger(s series, t status.Trigger, now time.Time) {
	s.with(t.Source, t.Broker, t.Mode, t.Reason).gauge(c.info, 1)
	s.gauge(c.up, oneIf(t.Error == ""))
	if !t.ReadAt.IsZero() {
		s.gauge(c.readingAge, now.Sub(t.ReadAt).Seconds())
	}
	// A repeated series would fail the whole scrape.
	seen := map[string]bool{}
	for _, failed := range t.FailedDefences {
		if !seen[failed.Name] {
			s.with(failed.Name).gauge(c.failedDefence, 1)
		}
		seen[failed.Name] = true
	}
	if t.Error != "" {
		return // the counts are unknown, and must not read as zero
	}
	s.gauge(c.active, oneIf(t.Active))
	s.with("waiting").gauge(c.jobs, float64(t.Waiting))
	s.with("due").gauge(c.jobs, float64(t.Due))
	s.with("running").gauge(c.jobs, float64(t.Running))
	c.history.collectTrigger(s, t)
	s.gauge(c.oldestWait, t.OldestWaitSeconds)
	if t.MaxWaitSeconds > 0 {
		s.gauge(c.maxWait, t.MaxWaitSeconds)
	}
	for _, w := range t.Warnings {
		s.with(w.Reason).gauge(c.warning, 1)
	}
	s.gauge(c.wanted, float64(t.WantedReplicas))
	s.gauge(c.kept, float64(t.KeptPods))
	s.gauge(c.fallback, oneIf(t.Fallback != ""))
	var held time.Duration
	if !t.HoldingSince.IsZero() {
		held = now.Sub(t.HoldingSince)
	}
	s.gauge(c.holding, held.Seconds())
}

// sumByName adds up the pollers that differ only in their credentials: a
// repeated series would fail the whole scrape.
func sumByName(brokers []status.Broker) map[string]status.Broker {
	sums := map[string]status.Broker{}
	for _, b := range brokers {
		sum := sums[b.Name]
		b.Error = cmp.Or(b.Error, sum.Error)
		b.Reads += sum.Reads
		b.ReadErrors += sum.ReadErrors
		b.ReadSeconds += sum.ReadSeconds
		sums[b.Name] = b
	}
	return sums
}

type series struct {
	out    chan<- prometheus.Metric
	labels []string
}

func (s series) with(labels ...string) series { return series{s.out, slices.Concat(s.labels, labels)} }

func (s series) gauge(d *prometheus.Desc, value float64) {
	s.out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, s.labels...)
}

func (s series) counter(d *prometheus.Desc, value float64) {
	s.out <- prometheus.MustNewConstMetric(d, prometheus.CounterValue, value, s.labels...)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
