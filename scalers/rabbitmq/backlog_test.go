package rabbitmq

import (
	"math"
	"testing"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

func TestTakenFollowsTheDeliveriesWhileABacklogLasts(t *testing.T) {
	for name, tc := range map[string]struct {
		arrivals int
		noStats  bool
	}{"draining": {}, "steady": {arrivals: 4}, "growing": {arrivals: 9}, "draining without statistics": {noStats: true}} {
		for _, kind := range []string{classic, quorum} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				withRig(t, "4.2.5", func(r *rig) {
					r.noStats = tc.noStats
					r.fleet(kind, 1, "w")
					r.add("a", 5000, 0)
					r.meanwhile(func() {
						r.add("a", tc.arrivals-4, 0)
						r.hold("w", "a", holding{delivered: 4})
					})
					first := r.after(15*time.Second, named("a")).Queues[0].Taken
					last := first
					r.throughout(time.Minute, func(s scalers.Reading) bool {
						before := last
						last = s.Queues[0].Taken
						return last >= before
					}, named("a"))
					if want := 4 * 3 * 60.0; math.Abs(float64(last-first)-want) > want/10 {
						r.Errorf("%d were taken, not %v", last-first, want)
					}
				})
			})
		}
	}
}

func TestSingleActiveConsumerIsKnownBeforeAnyWorkerStarts(t *testing.T) {
	withRig(t, "4.2.5", func(r *rig) {
		queries := each(r.crowd(1000))
		r.queues["crowd-0"].details = object{"arguments": object{"x-single-active-consumer": true}}
		r.add("crowd-0", 50, 0)
		r.within(5*time.Second, func(s scalers.Reading) bool { return s.Queues[0].OneConsumer }, queries...)
	})
}
