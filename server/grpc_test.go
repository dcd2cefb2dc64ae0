package server

import (
	"math"
	"testing"

	"github.com/busyhold/busyhold/internal/engine"
)

func TestIntegerFieldsAskForAsManyPodsAsTheFloats(t *testing.T) {
	for _, jobsPerPod := range []float64{0.1, 0.5, 1, 2.5, 7} {
		for pods := range 200 {
			value := wholeValue(engine.Answer{Value: float64(pods) * jobsPerPod, JobsPerPod: jobsPerPod})
			if got := math.Ceil(float64(value) / float64(roundUp(jobsPerPod))); got != float64(pods) {
				t.Fatalf("%d pods at %v jobs each: the integers ask for %v", pods, jobsPerPod, got)
			}
		}
	}
}
