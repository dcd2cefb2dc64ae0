package sim

import (
	"bytes"
	"encoding/json"
	"flag"
	"math"
	"math/rand/v2"
	"os"
	"testing"
	"time"
)

var clusterFile = flag.String("cluster", "", "the `file` of results from a real cluster to replay")

// A clusterRun is a line of the results that test/bench/outcomes writes, and describes.
type clusterRun struct {
	Workload, Broker, Scaler string
	Traffic                  struct {
		Slots, MaxPods, Jobs, Every, Lasts int
		Takes                              []float64
		Deploys                            []int
	}
	StartSeconds, JobSeconds float64
}

// BenchmarkReplay gives the simulator the traffic and settings of each run on
// a real cluster, to show how far it can be trusted. Each result is the mean of the seeds.
func BenchmarkReplay(b *testing.B) {
	const seeds = 20
	lines, err := os.ReadFile(*clusterFile)
	if err != nil {
		b.Fatal("give -cluster a file to read:", err)
	}
	var results []result
	for line := range bytes.Lines(lines) {
		var actual clusterRun
		if err := json.Unmarshal(line, &actual); err != nil {
			b.Fatal(err)
		}
		r := result{Workload: actual.Workload, Broker: actual.Broker, setup: recommended}
		r.Scaler, r.Target = actual.Scaler, float64(actual.Traffic.Slots)
		for seed := range uint64(seeds) {
			o := run(actual.scenario(r.setup, seed), hooks{})
			if o.broken != nil {
				b.Errorf("%+v: %s", r, o.broken)
			}
			r.PodSeconds += o.podSeconds
			r.WaitP99 += o.waitAt(0.99)
			r.Interrupted += o.killed
		}
		r.PodSeconds, r.WaitP99 = r.PodSeconds/seeds, (r.WaitP99+seeds/2)/seeds
		results = append(results, r)
	}
	writeResults(b, results)
}

func (c clusterRun) scenario(with setup, seed uint64) scenario {
	// A real job runs a little longer than it is asked to.
	overhead := c.JobSeconds
	count := (c.Traffic.Lasts + c.Traffic.Every - 1) / c.Traffic.Every * c.Traffic.Jobs
	takes := func(job int) float64 { return c.Traffic.Takes[job%len(c.Traffic.Takes)] }
	for job := range count {
		overhead -= takes(job) / float64(count)
	}
	arrivals := func(second int, _ *rand.Rand) (jobs []float64) {
		if second%c.Traffic.Every == 0 {
			for i := range c.Traffic.Jobs {
				jobs = append(jobs, takes(second/c.Traffic.Every*c.Traffic.Jobs+i)+overhead)
			}
		}
		return jobs
	}

	const steps = 100 // fine enough for jobs of a fraction of a second
	s := workload{traffic: traffic{c.Traffic.Lasts, arrivals, steps}, deploys: c.Traffic.Deploys}.scenario(reportedBrokers[c.Broker], with, seed)
	s.Slots, s.MaxPods, s.Grace = c.Traffic.Slots, c.Traffic.MaxPods, 5*minute
	const startWithoutBoot = 5 // the mean of the other steps in createPod
	s.Boot = int(math.Round(c.StartSeconds)) - startWithoutBoot
	if with.Scaler == ours {
		s.Settings.LongestJob, s.Settings.JobsPerPodGiven = 4*time.Minute, true
	}
	return s
}
