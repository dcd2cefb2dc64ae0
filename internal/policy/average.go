package policy

import (
	"math"
	"time"
)

// An Average is one sum over another, such as seconds over jobs, in which older terms count for less.
type Average struct {
	Sum    float64 `json:"sum"`
	Weight float64 `json:"weight"`
}

// add first fades the earlier terms by the share of memory that has elapsed since them.
func (a *Average) add(sum, weight float64, elapsed, memory time.Duration) {
	fade := math.Exp(-elapsed.Seconds() / memory.Seconds())
	a.Sum, a.Weight = a.Sum*fade+sum, a.Weight*fade+weight
}

// mean is 0 until something has been added.
func (a Average) mean() float64 {
	if a.Weight <= 0 {
		return 0
	}
	return a.Sum / a.Weight
}

func seconds(s float64) time.Duration { return time.Duration(math.Round(s * float64(time.Second))) }
