// Package spare passes the slices of snapshots that a poller is done with back to
// the sources. A new one for each reading would be a sixth of the scaler's garbage.
package spare

import (
	"slices"

	"github.com/busyhold/busyhold/scalers"
)

// One slice is enough for any number of brokers, since each has it only while it hands out a reading.
var kept = make(chan []scalers.Snapshot, 1)

// Snapshots returns n zero snapshots.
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
