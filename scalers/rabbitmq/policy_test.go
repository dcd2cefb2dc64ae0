package rabbitmq

import (
	"fmt"
	"testing"
	"time"

	"github.com/busyhold/busyhold/internal/policy"
	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

// decider returns a function that feeds one poll of the real source to the real policy.
func (r *rig) decider(settings trigger.Settings, target policy.Target, query scalers.Query) func() policy.Plan {
	var memory policy.Memory
	return func() policy.Plan {
		snap := r.poll(query)
		if snap.Err != nil {
			r.Fatal(snap.Err)
		}
		triggers := []policy.Trigger{{State: policy.Read, Settings: &settings, Snapshot: &snap}}
		plan := policy.Decide(policy.Input{Now: time.Now(), Triggers: triggers, Target: target, Asked: true, Memory: memory})
		memory = plan.Memory
		return plan
	}
}

// Pod "long" is busy, pod "late" is marked idle and then takes a job.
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

				query := named("a")
				query.Ages, query.Fresh = true, true // as before an answer that lets pods go
				decide := r.decider(trigger.Settings{JobsPerPod: 5, ScaleIn: trigger.Auto, ProtectAfter: tc.after}, target, query)
				for start := time.Now(); decide().Answers[0].Replicas != 1; {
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
					if !decide().Pods[1].Kept() {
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
			decide := r.decider(trigger.Settings{JobsPerPod: 1, ScaleIn: trigger.Auto, ProtectAfter: 30 * time.Second}, target, named("a"))
			for i := range 60 {
				name := names[i%len(names)]
				r.take(name, "a")
				for range 3 {
					if answer := decide().Answers[0]; i > 20 && answer.Replicas != 1 {
						r.Fatalf("%s, job %d: %+v", kind, i, answer)
					}
				}
				r.finish(name, "a")
			}
		})
	}
}

// The queue's counters show that it is polled later than the channels show who polls.
func TestHoldKeepsWorkersThatStartedJustBeforeTheJob(t *testing.T) {
	names := []string{"w0", "w1", "w2"}
	for how, start := range map[string]func(r *rig, name string){
		"subscribers": func(r *rig, name string) { r.consume(name, 1, "a") },
		"pollers":     func(r *rig, name string) { r.consume(name, 0); r.meanwhile(func() { r.get(name, "a") }) },
	} {
		for _, kind := range []string{classic, quorum} {
			for lead := time.Duration(0); lead <= 20*time.Second; lead += 2 * time.Second {
				t.Run(fmt.Sprintf("%s/%s/%v before", how, kind, lead), func(t *testing.T) {
					withRig(t, "4.2.5", func(r *rig) {
						r.declare(kind, "a")
						decide := r.decider(trigger.Settings{JobsPerPod: 1, ScaleIn: trigger.Hold}, policy.Target{Unknown: "no Kubernetes"}, named("a"))
						answerAfter := func(d time.Duration) (last policy.Answer) {
							for start := time.Now(); time.Since(start) < d; {
								last = decide().Answers[0]
							}
							return last
						}
						answerAfter(time.Minute)
						for _, name := range names {
							start(r, name)
						}
						answerAfter(lead)
						r.take("w0", "a")
						if answer := answerAfter(25 * time.Second); answer.Replicas != len(names) {
							r.Error(answer.Summary())
						}
					})
				})
			}
		}
	}
}
