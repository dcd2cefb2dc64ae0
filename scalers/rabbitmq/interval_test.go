package rabbitmq

import (
	"net/http"
	"testing"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

func (r *rig) collectStatisticsEvery(interval time.Duration) {
	r.with(func() { r.slowStats = interval - defaultStatsInterval })
}

func TestWorkersAreInDoubtForAsLongAsTheStatisticsAreLate(t *testing.T) {
	for name, tc := range map[string]struct {
		interval, idleWithin time.Duration
		hideNodes            bool
	}{
		"30 s":                 {interval: 30 * time.Second, idleWithin: 80 * time.Second},
		"60 s":                 {interval: time.Minute, idleWithin: 140 * time.Second},
		"2 min":                {interval: 2 * time.Minute, idleWithin: 260 * time.Second},
		"60 s, nodes not told": {interval: time.Minute, idleWithin: 140 * time.Second, hideNodes: true},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, "4.2.5", func(r *rig) {
				r.collectStatisticsEvery(tc.interval)
				if tc.hideNodes {
					r.answer("/api/nodes", http.StatusForbidden, "")
				}
				r.fleet(classic, 1, "first", "second", "idle")
				r.take("first", "a")
				r.within(3*tc.idleWithin, removable("idle"), named("a"))

				// The channels add up throughout, although they show the wrong worker.
				r.finish("first", "a")
				r.poll(named("a"))
				began := time.Now()
				r.take("second", "a")
				r.throughout(tc.idleWithin, func(s scalers.Reading) bool {
					w := worker(s, "second")
					if len(w.Jobs) > 0 {
						return traced(s) && !w.Jobs[0].StartedAfter.After(began)
					}
					return traced(s) && unsure(s, w) && !w.AsOf.After(began)
				}, named("a"))
				r.next(removable("idle"), named("a"))
			})
		})
	}
}

func TestSlowStatisticsDoNotHideAJobOnALargeVhost(t *testing.T) {
	for _, crowd := range []int{1000, 8000} {
		withRig(t, "3.10.8", func(r *rig) {
			r.collectStatisticsEvery(30 * time.Second)
			r.crowd(crowd)
			r.after(time.Minute, named("crowd-0"))
			r.add("crowd-0", 0, 1)
			r.within(40*time.Second, shows(0, 1), named("crowd-0"))
			r.throughout(time.Minute, awake, named("crowd-0"))
			r.add("crowd-0", 0, -1)
			r.within(80*time.Second, asleep, named("crowd-0"))
		})
	}
}

func TestIntervalIsLearnedAgainAfterARestart(t *testing.T) {
	withRig(t, "4.2.5", func(r *rig) {
		cluster := r.source.(*source).cluster
		for _, interval := range []time.Duration{5 * time.Second, 45 * time.Second, 10 * time.Second} {
			r.collectStatisticsEvery(interval)
			r.with(func() { r.bootedAt = time.Now().Add(-interval) })
			r.after(2*time.Minute, named())
			if got := cluster.StatsInterval(); got != interval {
				r.Errorf("took %v for %v", got, interval)
			}
		}
	})
}
