package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
)

// The files in test/bench/results. Each line is one record.
const (
	runsFile  = "outcomes.jsonl"
	wakesFile = "wake.jsonl"
)

// The workloads.
const (
	sidekiqBatch = "Sidekiq batch"
	sidekiqPeak  = "Sidekiq peak"
	rabbitMQJobs = "RabbitMQ long jobs"
)

// The contenders. Those of the first group have the short grace period.
const (
	byDefault = "busyhold default"
	hold      = "busyhold hold"
	kedaShort = "KEDA, short grace"

	leastBusy    = "busyhold least-busy"
	protectAfter = "busyhold protectAfter"
	kedaLong     = "KEDA, long grace"
	// These two depart from the settings that the others share.
	tuned     = "busyhold tuned"
	kedaTuned = "KEDA tuned"
)

// inOrder sorts runs as the tables and the chart show them.
func inOrder(a, b run) int {
	order := []string{sidekiqBatch, sidekiqPeak, rabbitMQJobs, byDefault, hold, kedaShort, leastBusy, protectAfter, kedaLong, tuned, kedaTuned}
	return cmp.Or(
		slices.Index(order, a.Workload)-slices.Index(order, b.Workload),
		slices.Index(order, a.Contender)-slices.Index(order, b.Contender),
		cmp.Compare(a.Seed, b.Seed),
	)
}

// A run is what one contender made of one seed of a workload. Times are in seconds.
type run struct {
	Workload  string `json:"workload"`
	Seed      uint64 `json:"seed"`
	Contender string `json:"contender"`

	Jobs int `json:"jobs"`
	// Interrupted counts jobs, however often each was cut short.
	Interrupted int `json:"interrupted"`
	// Unfinished and PodsLeft are what remained at the time limit.
	Unfinished int     `json:"unfinished"`
	PodsLeft   int     `json:"podsLeft"`
	PodSeconds float64 `json:"podSeconds"`
	// IdleSeconds is the part of them in which a pod ran no job.
	IdleSeconds float64 `json:"idleSeconds"`
	// A wait lasts from the push to the job's first start.
	WaitMean float64 `json:"waitMean"`
	WaitP95  float64 `json:"waitP95"`

	PodsStarted int     `json:"podsStarted"`
	LastFinish  float64 `json:"lastFinish"`
	LoadAverage float64 `json:"loadAverage"`
	// PushLag is the most that a push was late. Many seconds mean that the machine could not keep up.
	PushLag float64 `json:"pushLag,omitempty"`
	// Replicas holds a time and a number for each change.
	Replicas [][2]float64 `json:"replicas"`
}

// A wake is the time from one push until the Deployment left zero.
type wake struct {
	Broker      string  `json:"broker"`
	Seed        uint64  `json:"seed"`
	Contender   string  `json:"contender"`
	Seconds     float64 `json:"seconds"`
	LoadAverage float64 `json:"loadAverage"`
}

func readRecords[T run | wake](path string) ([]T, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var records []T
	for decoder := json.NewDecoder(file); decoder.More(); {
		var record T
		if err := decoder.Decode(&record); err != nil {
			return nil, fmt.Errorf("%s, record %d: %w", path, len(records)+1, err)
		}
		records = append(records, record)
	}
	if len(records) == 0 {
		return nil, fmt.Errorf("%s is empty: run `make bench-outcomes`", path)
	}
	return records, nil
}

// groupBy keeps both the groups and their members in the order first seen.
func groupBy[T any](items []T, key func(T) string) [][]T {
	var groups [][]T
	for _, item := range items {
		i := slices.IndexFunc(groups, func(group []T) bool { return key(group[0]) == key(item) })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], item)
	}
	return groups
}

// A series is one contender's runs of one workload.
type series []run

// byWorkload returns the series of each workload.
func byWorkload(runs []run) [][]series {
	var all [][]series
	for _, workload := range groupBy(slices.SortedFunc(slices.Values(runs), inOrder), func(r run) string { return r.Workload }) {
		var contenders []series
		for _, s := range groupBy(workload, func(r run) string { return r.Contender }) {
			contenders = append(contenders, s)
		}
		all = append(all, contenders)
	}
	return all
}

// A measure picks one figure from a run.
type measure func(run) float64

func jobs(r run) float64        { return float64(r.Jobs) }
func interrupted(r run) float64 { return float64(r.Interrupted) }
func unfinished(r run) float64  { return float64(r.Unfinished) }
func podSeconds(r run) float64  { return r.PodSeconds }
func idleSeconds(r run) float64 { return r.IdleSeconds }
func waitMean(r run) float64    { return r.WaitMean }
func waitP95(r run) float64     { return r.WaitP95 }

func (s series) sum(of measure) (total float64) {
	for _, r := range s {
		total += of(r)
	}
	return total
}

// median is used rather than the mean, which one run on a starved machine would decide.
func (s series) median(of measure) float64 {
	var values []float64
	for _, r := range s {
		values = append(values, of(r))
	}
	return quantile(values, 0.5)
}

// cutShort reports whether the time limit ended a run, so that its cost is only a lower bound.
func (s series) cutShort() bool {
	return slices.ContainsFunc(s, func(r run) bool { return r.Unfinished > 0 || r.PodsLeft > 0 })
}

// quantile interpolates between the two nearest values.
func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	at := q * float64(len(sorted)-1)
	below := int(at)
	above := min(below+1, len(sorted)-1)
	return sorted[below] + (at-float64(below))*(sorted[above]-sorted[below])
}
