package history

import (
	"slices"
	"testing"
	"time"
)

func TestEstimateFollowsTheScaledObjectsRules(t *testing.T) {
	wanted := []int{0, 6, 2, 3, 1, 1, 0, 0, 0, 0} // one a minute
	for name, tc := range map[string]struct {
		rules Rules
		want  []int
	}{
		"no delays":  {Rules{Max: 10, CanSleep: true}, wanted},
		"bounds":     {Rules{Min: 2, Max: 4}, []int{2, 4, 2, 3, 2, 2, 2, 2, 2, 2}},
		"a window":   {Rules{Min: 1, Max: 10, Window: 3 * time.Minute}, []int{1, 6, 6, 6, 3, 3, 1, 1, 1, 1}},
		"a cooldown": {Rules{Max: 10, CanSleep: true, Cooldown: 3 * time.Minute}, []int{0, 6, 2, 3, 1, 1, 1, 1, 0, 0}},
		"a sleep cuts the window short": {
			Rules{Max: 10, CanSleep: true, Window: time.Hour, Cooldown: 2 * time.Minute}, []int{0, 6, 6, 6, 6, 6, 6, 0, 0, 0},
		},
	} {
		var e Estimator
		var got []int
		for i, replicas := range wanted {
			got = append(got, e.Replicas(start.Add(time.Duration(i)*time.Minute), replicas, replicas > 0, tc.rules))
		}
		if !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}
