// Package spare lends memory that thousands of triggers would otherwise each take for themselves.
package spare

import (
	"slices"

	"github.com/busyhold/busyhold/scalers"
)

// One slice is enough for any number of brokers, since each has it only while it hands out a reading.
var kept = make(chan []scalers.Snapshot, 1)

// Snapshots returns n zero snapshots. A new slice for each reading would be a sixth of the scaler's garbage.
func Snapshots(n int) (snapshots []scalers.Snapshot) {
	select {
	case snapshots = <-kept:
	default:
	}
	snapshots = slices.Grow(snapshots[:0], n)[:n]
	clear(snapshots)
	return snapshots
}

// Return takes a slice that nothing refers to any more. Copies of its snapshots stay good.
func Return(snapshots []scalers.Snapshot) {
	clear(snapshots) // so that it keeps no workers or jobs alive
	select {
	case kept <- snapshots:
	default:
	}
}
