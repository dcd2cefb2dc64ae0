// Package policy decides what KEDA is told, and which pods are marked.
//
// It does no I/O and reads no clock. For each reading of a trigger,
// [History.Assess] works out which work counts and which pods hold it, and
// [History.Decide] turns that, with the assessments of the workload's other
// triggers, into a [Decision].
package policy

import (
	"time"

	"github.com/busyhold/busyhold/internal/trigger"
)

// A History is what one trigger remembers between readings.
type History struct {
	settings trigger.Settings

	active bool // the last decision
	awake  bool // the workload has pods, or had when that could last be told
	asked  int  // the pods that demand called for at the last decision

	strangers map[string]bool // workers known to belong to someone else
	pods      map[string]podMemory

	fleet    fleet
	smoother smoother
	pacer    pacer
}

type podMemory struct {
	// heardAt is when a worker last reported by this pod's hostname, and
	// restarts is the pod's count at that time.
	heardAt  time.Time
	restarts int

	cost, oldCost int
	costAt        time.Time // when cost replaced oldCost
}

// NewHistory returns the history of a trigger that has had no reading yet.
func NewHistory(settings trigger.Settings) *History {
	return &History{settings: settings}
}

// A peak is the highest number seen lately.
type peak struct {
	value int
	at    time.Time
}

func (p *peak) add(value int, window time.Duration, now time.Time) int {
	if value >= p.value || now.Sub(p.at) > window {
		*p = peak{value, now}
	}
	return p.value
}
