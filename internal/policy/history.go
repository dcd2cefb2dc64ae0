// Package policy decides what KEDA is told, and which pods are marked.
//
// It does no I/O and reads no clock. For each reading of a trigger,
// [History.Assess] works out which work counts and which pods hold it, and
// [History.Decide] turns that, with the assessments of the workload's other
// triggers, into a [Decision].
package policy

import (
	"github.com/busyhold/busyhold/internal/trigger"
)

// A History is what one trigger remembers between readings.
type History struct {
	settings trigger.Settings

	active bool // the last decision
	idle   bool // there has been a decision, and the last was inactive
	awake  bool // the workload has pods, or had when that could last be told
	asked  int  // the pods that demand called for at the last decision

	tracer tracer
	pods   map[string]*podMemory // by UID
	// firstSeen holds when each worker that may be ours was first reported, by ID.
	firstSeen map[string]sighting
	fleet     fleet
	smoother  smoother
	pacer     pacer
}

// NewHistory returns the history of a trigger that has had no reading yet.
func NewHistory(settings trigger.Settings) *History {
	return &History{settings: settings, pods: map[string]*podMemory{}, firstSeen: map[string]sighting{}}
}
