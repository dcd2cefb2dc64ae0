package main

import (
	"fmt"
	"slices"
	"strings"
)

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
