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

func TestHindsightIsTheCheapestSettingThatMeetsMaxWait(t *testing.T) {
	table := simulatedTable(comparisons([]result{
		{Scaler: busyhold, PodSeconds: 100, Packed: 50, WaitP99: 60, PodsStarted: 7},
		{Scaler: "busyhold-bare", PodSeconds: 300, Packed: 50, WaitP99: 10},
		{Scaler: "keda-defaults", PodSeconds: 400, Packed: 50, WaitP99: 300},
		{Scaler: keda, PodSeconds: 200, Packed: 50, WaitP99: 20},
		{Scaler: keda, PodSeconds: 80, Packed: 50, WaitP99: maxWait},
		{Scaler: keda, PodSeconds: 60, Packed: 50, WaitP99: maxWait + 1},
	}))
	if want := "| 2.00, 60 s, 7 | 1.60, 120 s, 0 | 6.00, 10 s, 0 | 8.00, **300 s**, 0 |\n"; !strings.HasSuffix(table, want) {
		t.Errorf("the table does not end in %q:\n%s", want, table)
	}
}
