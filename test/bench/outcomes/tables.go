package main

import (
	"fmt"
	"slices"
	"strings"
)

func runTable(runs []run) string {
	var b strings.Builder
	b.WriteString("| Workload | Scaler | Jobs interrupted | Unfinished | Pod-seconds | Of those, idle | Mean wait | p95 wait |\n|---|---|--:|--:|--:|--:|--:|--:|\n")
	for _, contenders := range byWorkload(runs) {
		workload := contenders[0][0].Workload
		for _, s := range contenders {
			fmt.Fprintf(&b, "| %s | %s | %.0f of %.0f | %.0f | %s | %.0f | %.1f s | %.1f s |\n", workload, s[0].Contender,
				s.sum(interrupted), s.sum(jobs), s.sum(unfinished), s.cost(), s.median(idleSeconds), s.median(waitMean), s.median(waitP95))
			workload = ""
		}
	}
	return b.String()
}

func (s series) cost() string {
	if s.cutShort() {
		return fmt.Sprintf("%.0f+", s.median(podSeconds))
	}
	return fmt.Sprintf("%.0f", s.median(podSeconds))
}

// A target is the most that a contender's figure should be, as a multiple of a peer's.
type target struct {
	figure          string
	of              measure
	contender, peer string
	atMost          float64
	workloads       []string
}

var targets = []target{
	{"Pod-seconds", podSeconds, byDefault, hold, 0.8, []string{sidekiqBatch, rabbitMQJobs}},
	{"p95 wait", waitP95, leastBusy, kedaLong, 0.7, []string{sidekiqBatch, sidekiqPeak}},
	{"Pod-seconds", podSeconds, leastBusy, kedaLong, 1.1, []string{sidekiqBatch, sidekiqPeak}},
	{"Pod-seconds", podSeconds, protectAfter, leastBusy, 1.2, []string{sidekiqPeak}},
}

// ratios returns one for each seed that both ran.
func (t target) ratios(runs []run, workload string) []float64 {
	var ratios []float64
	for _, r := range runs {
		if r.Workload != workload || r.Contender != t.contender {
			continue
		}
		i := slices.IndexFunc(runs, func(p run) bool { return p.Workload == workload && p.Contender == t.peer && p.Seed == r.Seed })
		if i >= 0 {
			ratios = append(ratios, t.of(r)/t.of(runs[i]))
		}
	}
	return ratios
}

func targetTable(runs []run) string {
	var b strings.Builder
	b.WriteString("| Ratio | Workload | Median | Range of seeds | Target | Met |\n|---|---|--:|--:|--:|---|\n")
	for _, t := range targets {
		for _, workload := range t.workloads {
			seeds := t.ratios(runs, workload)
			if len(seeds) == 0 {
				continue
			}
			median, verdict := quantile(seeds, 0.5), "Yes"
			if median > t.atMost {
				verdict = "**No**"
			}
			fmt.Fprintf(&b, "| %s: %s ÷ %s | %s | %.2f | %.2f to %.2f | ≤ %g | %s |\n",
				t.figure, strings.TrimPrefix(t.contender, "busyhold "), strings.TrimPrefix(t.peer, "busyhold "),
				workload, median, slices.Min(seeds), slices.Max(seeds), t.atMost, verdict)
		}
	}
	return b.String()
}

func wakeTable(wakes []wake) string {
	var b strings.Builder
	b.WriteString("| Broker | Scaler | Pushes | Median | Slowest | Median ÷ busyhold's |\n|---|---|--:|--:|--:|--:|\n")
	for _, ofBroker := range groupBy(wakes, func(w wake) string { return w.Broker }) {
		broker := ofBroker[0].Broker
		var ours float64
		for i, group := range groupBy(ofBroker, func(w wake) string { return w.Contender }) {
			var times []float64
			for _, w := range group {
				times = append(times, w.Seconds)
			}
			median := quantile(times, 0.5)
			if i == 0 {
				ours = median
			}
			fmt.Fprintf(&b, "| %s | %s | %d | %.2f s | %.2f s | %.1f |\n", broker, group[0].Contender, len(times), median, slices.Max(times), median/ours)
			broker = ""
		}
	}
	return b.String()
}
