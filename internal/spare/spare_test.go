package spare

import (
	"reflect"
	"testing"

	"github.com/busyhold/busyhold/scalers"
)

func TestSnapshotsShowNothingOfAnEarlierReading(t *testing.T) {
	for _, n := range []int{3, 1, 3, 0, 50, 2, 50} {
		snapshots := Snapshots(n)
		if len(snapshots) != n {
			t.Fatalf("got %d snapshots, want %d", len(snapshots), n)
		}
		for i := range snapshots {
			if !reflect.ValueOf(snapshots[i]).IsZero() {
				t.Fatalf("snapshot %d of %d is %+v", i, n, snapshots[i])
			}
			snapshots[i] = scalers.Snapshot{Wake: true, Queues: []scalers.Queue{{Waiting: 1}}}
		}
		// A source may have returned only a part of its slice.
		Return(snapshots[:n/2])
	}
}
