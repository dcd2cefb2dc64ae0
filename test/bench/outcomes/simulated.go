package main

import (
	"math"
	"slices"
)

// maxWait is busyhold's setting throughout, in seconds.
const maxWait = 120

// A result is what the simulator made of one scaler's settings. See sweep_test.go in internal/sim.
type result struct {
	Workload, Broker, Scaler        string
	Target, Window, Cooldown        float64
	PodSeconds, Packed, PodsStarted float64
	WaitP99, Interrupted            float64
}

// cost is the pod-seconds over perfect packing.
func (r result) cost() float64 { return r.PodSeconds / r.Packed }

// A comparison is all the results for one workload on one broker.
type comparison struct {
	workload, broker                 string
	ours, bare, defaults, shortGrace result
	// frontier has KEDA's settings that no other beats, from the shortest wait to the lowest cost.
	frontier []result
}

// comparisons returns a list for each broker.
func comparisons(results []result) (all [][]comparison) {
	for _, ofBroker := range groupBy(results, func(r result) string { return r.Broker }) {
		var list []comparison
		for _, ofWorkload := range groupBy(ofBroker, func(r result) string { return r.Workload }) {
			c := comparison{workload: ofWorkload[0].Workload, broker: ofWorkload[0].Broker}
			for _, r := range ofWorkload {
				switch r.Scaler {
				case busyhold:
					c.ours = r
				case "busyhold-bare":
					c.bare = r
				case "keda-defaults":
					c.defaults = r
				case "keda-short-grace":
					c.shortGrace = r
				case keda:
					c.frontier = append(c.frontier, r)
				}
			}
			list = append(list, c)
		}
		all = append(all, list)
	}
	return all
}

// hindsight is KEDA's cheapest setting that meets maxWait. If none does, it is the one that comes nearest.
func (c comparison) hindsight() result {
	for _, r := range slices.Backward(c.frontier) {
		if r.WaitP99 <= maxWait {
			return r
		}
	}
	return c.frontier[0]
}

// columns are the four setups that the table sets side by side.
func (c comparison) columns() [4]result {
	return [...]result{c.ours, c.hindsight(), c.bare, c.defaults}
}

func geometricMean(values []float64) float64 {
	var logs float64
	for _, v := range values {
		logs += math.Log(v)
	}
	return math.Exp(logs / float64(len(values)))
}
