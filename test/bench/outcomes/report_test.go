package main

import (
	"math"
	"strings"
	"testing"
)

func TestQuantileInterpolates(t *testing.T) {
	for q, want := range map[float64]float64{0: 1, 0.5: 2.5, 0.95: 9.8, 1: 11} {
		if got := quantile([]float64{11, 2, 1, 3}, q); math.Abs(got-want) > 1e-9 {
			t.Errorf("quantile %v is %v, want %v", q, got, want)
		}
	}
}

func TestTargetsCompareRunsOfTheSameSeed(t *testing.T) {
	table := targetTable([]run{
		{Workload: sidekiqBatch, Seed: 1, Contender: byDefault, PodSeconds: 70},
		{Workload: sidekiqBatch, Seed: 2, Contender: byDefault, PodSeconds: 300},
		{Workload: sidekiqBatch, Seed: 3, Contender: byDefault, PodSeconds: 1},
		{Workload: sidekiqBatch, Seed: 2, Contender: hold, PodSeconds: 300},
		{Workload: sidekiqBatch, Seed: 1, Contender: hold, PodSeconds: 100},
	})
	if want := "| Sidekiq batch | 0.85 | 0.70 to 1.00 | ≤ 0.8 | **No** |\n"; !strings.HasSuffix(table, want) {
		t.Errorf("the table does not end in %q:\n%s", want, table)
	}
}
