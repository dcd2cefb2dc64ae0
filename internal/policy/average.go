package policy

import (
	"math"
	"time"
)

// An average is one sum over another, such as seconds over jobs, in which older terms count for less.
type average struct{ sum, weight float64 }

// add first fades the earlier terms by the share of memory that has elapsed since them.
func (a *average) add(sum, weight float64, elapsed, memory time.Duration) {
	fade := math.Exp(-elapsed.Seconds() / memory.Seconds())
	a.sum, a.weight = a.sum*fade+sum, a.weight*fade+weight
}

// mean is 0 until something has been added.
func (a average) mean() float64 {
	if a.weight <= 0 {
		return 0
	}
	return a.sum / a.weight
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
