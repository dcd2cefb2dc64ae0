// Package trigger turns the metadata of a KEDA trigger into typed settings, and
// does no I/O. One table of keys drives both the parser and docs/trigger.md.
package trigger

//go:generate go test -run TestReferenceIsCurrent -update

import (
	"time"

	"github.com/busyhold/busyhold/scalers"
)

// Settings are the contents of one trigger, with defaults filled in.
type Settings struct {
	Source SystemName
	// ConnectionName names a connection in the server's config file. Without
	// it, Connection is complete.
	ConnectionName string
	Connection     Connection
	Query          scalers.Query
	// LearnsQueues means that the trigger selects no queues, and that its workers
	// announce theirs. Query's default queue then applies only with no pods to see.
	LearnsQueues bool
	// PatternBytes estimates the memory that the query's compiled patterns take.
	PatternBytes int

	// ObserveOnly means that KEDA is told 0 and inactive, whatever is decided.
	ObserveOnly bool

	// JobsPerPod is the HPA's target. Unless it was given, it is a default that stands in until the workers' slots are known.
	JobsPerPod      float64
	JobsPerPodGiven bool
	ActivationJobs  float64

	ScaleIn      Mode
	ProtectNodes NodeProtection

	// LongestJob is how long a job takes at most, or zero if the user has not said.
	LongestJob time.Duration
	// ProtectUntil is the age past which a job counts as stuck, or zero for none.
	ProtectUntil time.Duration
	MaxWait      WaitLimit
}

// Mode says which pods are kept when the work shrinks.
type Mode string

// The values of the scaleIn key.
const (
	Auto      Mode = "auto"
	Hold      Mode = "hold"
	LeastBusy Mode = "least-busy"
)

// NodeProtection says when node autoscalers are asked to leave a pod's node alone.
type NodeProtection int

// The values of the protectNodes key.
const (
	// PinLongJobs, the default, pins a node under a long job that an eviction would interrupt.
	PinLongJobs NodeProtection = iota
	// PinAlways pins the node of any busy pod.
	PinAlways
	// PinNever pins no node.
	PinNever
)
