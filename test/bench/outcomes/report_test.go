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
		{Scaler: busyhold, PodSeconds: 100, WaitP95: 60},
		{Scaler: "keda-defaults", PodSeconds: 400, WaitP95: 30},
		{Scaler: keda, PodSeconds: 200, WaitP95: 20},
		{Scaler: keda, PodSeconds: 80, WaitP95: maxWait},
		{Scaler: keda, PodSeconds: 50, WaitP95: maxWait + 1},
	}))
	if want := "| 0.25: met 0.4 | | 1.25: **missed** 1 | |\n"; !strings.HasSuffix(table, want) {
		t.Errorf("the table does not end in %q:\n%s", want, table)
	}
}
