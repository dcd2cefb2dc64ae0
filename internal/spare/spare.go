// Package spare passes the slices of snapshots that a poller is done with back to
// the sources. A new one for each reading would be a sixth of the scaler's garbage.
package spare

import (
	"slices"
	"sync"

	"github.com/busyhold/busyhold/scalers"
)

var pool = sync.Pool{New: func() any { return new([]scalers.Snapshot) }}

// Snapshots returns n zero snapshots.
func Snapshots(n int) []scalers.Snapshot {
	empty, _ := pool.Get().(*[]scalers.Snapshot)
	snapshots := slices.Grow(*empty, n)[:n]
	clear(snapshots)
	return snapshots
}

// Return takes a slice that nothing refers to any more. Copies of its snapshots stay good.
func Return(snapshots []scalers.Snapshot) {
	clear(snapshots) // so that the pool keeps no workers or jobs alive
	pool.Put(new(snapshots[:0]))
}
