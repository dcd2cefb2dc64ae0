package rabbitmq

import (
	"fmt"
	"testing"
	"time"

	"github.com/busyhold/busyhold/internal/policy"
	"github.com/busyhold/busyhold/internal/trigger"
)

// The real source feeds the real policy. Pod "long" is busy, pod "late" is marked idle and then takes a job.
func TestJobOlderThanProtectAfterKeepsItsPod(t *testing.T) {
	for name, tc := range map[string]struct {
		others int
		after  time.Duration
	}{
		"no protectAfter, 2000 other consumers": {2000, 0},
		"protectAfter, small vhost":             {0, 30 * time.Second},
		"protectAfter, 2000 other consumers":    {2000, 30 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, "4.2.5", func(r *rig) {
				r.declare(classic, "a", "other")
				target := policy.Target{Replicas: 2}
				for i, name := range []string{"long", "late"} {
					r.consume(name, 1, "a")
					marks := policy.Marks{Cost: -200 * i}
					target.Pods = append(target.Pods, policy.Pod{
						Name: name, UID: name, IPs: []string{fmt.Sprint("10.0.0.", i+1)}, Phase: policy.Ready, Cost: marks.Cost, Marks: marks,
					})
				}
				for i := range tc.others {
					r.consume(fmt.Sprint("other-", i), 1, "other")
				}
				r.take("long", "a")
				time.Sleep(channelLag)

				h := policy.NewHistory(trigger.Settings{JobsPerPod: 5, ScaleIn: trigger.Auto, ProtectAfter: tc.after})
				query := named("a")
				query.Ages, query.Fresh = true, true // as before an answer that lets pods go
				decide := func() policy.Decision {
					snap := r.poll(query)
					if snap.Err != nil {
						r.Fatal(snap.Err)
					}
					return h.Decide(h.Assess(snap, target, time.Now()), nil, target, time.Now())
				}
				for start := time.Now(); decide().Replicas != 1; {
					if time.Since(start) > 5*time.Minute {
						r.Fatal("the idle pod was never let go")
					}
				}
				// Take the job 5 s before a reading of the channels, which is too soon for them to show it.
				tracer := r.source.(*source).tracer
				for tc.others > 0 && (tracer.interval()-time.Since(tracer.reading.at)-5*time.Second).Abs() > pollInterval {
					decide()
				}
				r.take("late", "a")
				var exposed time.Duration
				for start := time.Now(); time.Since(start) < 130*time.Second; {
					if !decide().Pods[1].Kept {
						exposed = time.Since(start)
					}
				}
				if exposed > tc.after+time.Second {
					r.Errorf("the pod could be removed until its job was %v old; protectAfter is %v", exposed.Round(time.Second), tc.after)
				}
			})
		})
	}
}

func TestProtectAfterLetsPodsGoUnderATrickleOfShortJobs(t *testing.T) {
	for _, kind := range []string{classic, quorum} {
		withRig(t, "4.2.5", func(r *rig) {
			names := []string{"w0", "w1", "w2"}
			target := policy.Target{Replicas: len(names)}
			for i, name := range names {
				target.Pods = append(target.Pods, policy.Pod{Name: name, UID: name, IPs: []string{fmt.Sprint("10.0.0.", i+1)}, Phase: policy.Ready})
			}
			r.fleet(kind, 1, names...)
			h := policy.NewHistory(trigger.Settings{JobsPerPod: 1, ScaleIn: trigger.Auto, ProtectAfter: 30 * time.Second})
			for i := range 60 {
				name := names[i%len(names)]
				r.take(name, "a")
				for range 3 {
					snap := r.poll(named("a"))
					d := h.Decide(h.Assess(snap, target, time.Now()), nil, target, time.Now())
					if i > 20 && d.Replicas != 1 {
						r.Fatalf("%s, job %d: %+v", kind, i, d)
					}
				}
				r.finish(name, "a")
			}
		})
	}
}
