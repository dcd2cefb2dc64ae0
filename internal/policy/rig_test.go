package policy

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// noKubernetes is the target of a scaler that has no access to the cluster.
var noKubernetes = Target{Unknown: "no access to Kubernetes"}

// A rig feeds one trigger its readings, on a clock of its own.
type rig struct {
	settings trigger.Settings
	workload Workload
	grace    Grace
	slots    int
	learned  Learned
	now      time.Time
}

// A decision is the part of a plan that concerns the rig's trigger.
type decision struct {
	Answer
	Pods []podDecision
}

type podDecision struct {
	PodStatus
	Want Marks
}

func newRig(s trigger.Settings) *rig {
	s.JobsPerPodGiven = s.JobsPerPod > 0
	s.JobsPerPod, s.ScaleIn = cmp.Or(s.JobsPerPod, 5), cmp.Or(s.ScaleIn, trigger.Auto)
	return &rig{settings: s, now: epoch}
}

// A scene is a reading whose workers have just reported, unless they say otherwise.
type scene struct {
	scalers.Reading
	Workers []scalers.Worker
}

func (s scene) at(now time.Time) *scalers.Reading {
	var workers []*scalers.Worker
	for _, w := range s.Workers {
		if w.NextBy.IsZero() {
			w.AsOf, w.LastHeard = cmp.Or(w.AsOf, now), cmp.Or(w.LastHeard, now)
		}
		workers = append(workers, &w)
	}
	s.Roster, s.AsOf, s.LastTake = scalers.NewRoster(workers), cmp.Or(s.AsOf, now), cmp.Or(s.LastTake, lastTake)
	return &s.Reading
}

// lastTake is when a job last left the queues of a scene.
var lastTake = epoch.Add(-time.Minute)

// another is a second trigger of the workload, with default settings.
func another(seen scene) Trigger {
	return Trigger{ID: 2, State: Read, Settings: &newRig(trigger.Settings{}).settings, Reading: seen.at(epoch)}
}

var unreadTrigger = Trigger{ID: 2, State: Unread}

// plan decides on one reading, a second after the last.
func (r *rig) plan(seen scene, t Target, others ...Trigger) Plan {
	r.now = r.now.Add(time.Second)
	own := Trigger{ID: 1, State: Read, Settings: &r.settings, Reading: seen.at(r.now), Grace: r.grace, Slots: r.slots, Learned: r.learned}
	return r.workload.Decide(Input{Now: r.now, Triggers: append([]Trigger{own}, others...), Target: t})
}

func (r *rig) read(seen scene, t Target, others ...Trigger) decision {
	plan := r.plan(seen, t, others...)
	d := decision{Answer: plan.Answers[0]}
	for _, p := range plan.Pods {
		d.Pods = append(d.Pods, podDecision{p, p.Pod.Marks})
	}
	for _, change := range plan.Actions.Marks {
		d.Pods[change.Pod].Want = change.Want
	}
	return d
}

// readFor repeats a reading, and returns the last decision.
func (r *rig) readFor(span time.Duration, seen scene, t Target, others ...Trigger) (d decision) {
	for range span / time.Second {
		d = r.read(seen, t, others...)
	}
	return d
}

// settle repeats a reading, and stores the marks that are wanted, until they can be relied on.
func (r *rig) settle(seen scene, t Target, others ...Trigger) decision {
	for _, change := range r.plan(seen, t, others...).Actions.Marks {
		t = t.withMarks(t.Pods[change.Pod].Name, change.Want)
	}
	return r.readFor(cacheLag+time.Second, seen, t, others...)
}

// deployment has a Ready pod for each of the names, which spaces separate.
func deployment(names string) Target {
	var t Target
	for name := range strings.FieldsSeq(names) {
		t.Pods = append(t.Pods, Pod{Name: name, UID: "uid-" + name, Hostname: name, IPs: []string{"ip-" + name}, Phase: Ready})
	}
	t.Replicas = len(t.Pods)
	return t
}

func (t Target) with(change func(*Target)) Target {
	t.Pods = append([]Pod(nil), t.Pods...)
	change(&t)
	return t
}

func (t Target) withPod(name string, change func(*Pod)) Target {
	return t.with(func(t *Target) {
		for i := range t.Pods {
			if t.Pods[i].Name == name {
				change(&t.Pods[i])
			}
		}
	})
}

func (t Target) withPhase(name string, phase Phase) Target {
	return t.withPod(name, func(p *Pod) { p.Phase = phase })
}

func (t Target) withMarks(name string, m Marks) Target {
	return t.withPod(name, func(p *Pod) { p.Marks, p.Cost = m, m.Cost })
}

func (t Target) without(name string) Target {
	t.Replicas--
	return t.withPod(name, func(p *Pod) { p.Terminating = true })
}

var onDefault = []scalers.Pool{{Queues: []string{"default"}}}

// process is a worker like Sidekiq's, with five slots for the queue "default" and for any other.
func process(host string, jobs ...scalers.Job) scalers.Worker {
	pools := []scalers.Pool{{Queues: []string{"bulk", "critical", "default", "other"}, Slots: 5}}
	return scalers.Worker{ID: host + ":1", Host: host, Taking: true, Slots: 5, Pools: pools, Jobs: jobs}
}

func idlers(hosts string) (workers []scalers.Worker) {
	for host := range strings.FieldsSeq(hosts) {
		workers = append(workers, process(host))
	}
	return workers
}

// unsure has not reported since the last take.
func unsure(w scalers.Worker) scalers.Worker {
	w.AsOf = lastTake.Add(-time.Second)
	return w
}

// silent last reported when a rig started.
func silent(w scalers.Worker) scalers.Worker {
	w.AsOf, w.LastHeard, w.NextBy = cmp.Or(w.AsOf, epoch), epoch, epoch
	return w
}

// listed is a worker that the broker names, and that has not been heard.
func listed(host string) scalers.Worker {
	return scalers.Worker{ID: host + ":0", Host: host, FirstHeard: epoch, NextBy: epoch}
}

// job is from the trigger's queues, and has the given age when a rig starts.
func job(age time.Duration) scalers.Job {
	return scalers.Job{Count: 1, Queue: "default", StartedAfter: epoch.Add(-age), StartedBefore: epoch.Add(-age)}
}

func jobs(n int) scalers.Job {
	return scalers.Job{Count: n, Queue: "default", StartedAfter: epoch, StartedBefore: epoch}
}

func busy(host string) scalers.Worker { return process(host, job(time.Minute)) }

// queue counts as running what its workers report.
func queue(waiting int, workers ...scalers.Worker) scene {
	q := scalers.Queue{Name: "default", Waiting: waiting}
	for _, w := range workers {
		for _, j := range w.Jobs {
			if j.Queue == q.Name && w.NextBy.IsZero() {
				q.Running += j.Count
			}
		}
	}
	return scene{scalers.Reading{Queues: []scalers.Queue{q}}, workers}
}

func edit(seen scene, change func(*scene)) scene {
	seen.Queues = append([]scalers.Queue(nil), seen.Queues...)
	change(&seen)
	return seen
}

func recovering(seen scene) scene {
	seen.CompleteAt = epoch.Add(24 * time.Hour)
	return seen
}

// names lists the pods of a decision that pass a test.
func names(d decision, test func(podDecision) bool) string {
	var found []string
	for _, v := range d.Pods {
		if test(v) {
			found = append(found, v.Pod.Name)
		}
	}
	return strings.Join(found, " ")
}

func kept(d decision) string { return names(d, func(v podDecision) bool { return v.KeptBy != "" }) }

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// proxied is a connection that cannot be traced to a pod.
func proxied(id string, jobs ...scalers.Job) scalers.Worker {
	return scalers.Worker{ID: id, Address: "proxy", Taking: true, Pools: onDefault, Jobs: jobs}
}

func untraced(seen scene, why string) scene {
	seen.Problems = []scalers.Problem{{Kind: scalers.WorkersUntraced, Message: why}}
	return seen
}
