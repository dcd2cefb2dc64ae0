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
	memory   Memory
	grace    Grace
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
	s.JobsPerPod, s.ScaleIn = cmp.Or(s.JobsPerPod, 5), cmp.Or(s.ScaleIn, trigger.Auto)
	return &rig{settings: s, now: epoch}
}

// second is another trigger of the workload, with default settings.
func second(snap scalers.Snapshot) Trigger {
	return Trigger{ID: 2, State: Read, Settings: &newRig(trigger.Settings{}).settings, Snapshot: &snap}
}

var unread = Trigger{ID: 2, State: Unread}

// plan decides on one reading, a second after the last.
func (r *rig) plan(snap scalers.Snapshot, t Target, others ...Trigger) Plan {
	r.now = r.now.Add(time.Second)
	own := Trigger{ID: 1, State: Read, Settings: &r.settings, Snapshot: &snap, Grace: r.grace}
	plan := Decide(Input{Now: r.now, Triggers: append([]Trigger{own}, others...), Target: t, Memory: r.memory})
	r.memory = plan.Memory
	return plan
}

func (r *rig) read(snap scalers.Snapshot, t Target, others ...Trigger) decision {
	plan := r.plan(snap, t, others...)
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
func (r *rig) readFor(span time.Duration, snap scalers.Snapshot, t Target, others ...Trigger) (d decision) {
	for range span / time.Second {
		d = r.read(snap, t, others...)
	}
	return d
}

// settle repeats a reading, and stores the marks that are wanted, until they can be relied on.
func (r *rig) settle(snap scalers.Snapshot, t Target, others ...Trigger) decision {
	for _, change := range r.plan(snap, t, others...).Actions.Marks {
		t = t.withMarks(t.Pods[change.Pod].Name, change.Want)
	}
	return r.readFor(cacheLag+time.Second, snap, t, others...)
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

func worker(host string, jobs ...scalers.Job) scalers.Worker {
	return scalers.Worker{ID: host + ":1", Host: host, Listening: true, Slots: 5, Jobs: jobs}
}

func idlers(hosts string) (workers []scalers.Worker) {
	for host := range strings.FieldsSeq(hosts) {
		workers = append(workers, worker(host))
	}
	return workers
}

// unsure may have taken a job at any time since a rig started.
func unsure(w scalers.Worker) scalers.Worker {
	w.Unsure, w.UnsureSince = true, epoch
	return w
}

// job is from the trigger's queues, and has the given age when a rig starts.
func job(age time.Duration) scalers.Job {
	return scalers.Job{Count: 1, Selected: true, Started: epoch.Add(-age)}
}

func jobs(n int) scalers.Job { return scalers.Job{Count: n, Selected: true, Started: epoch} }

func busy(host string) scalers.Worker { return worker(host, job(time.Minute)) }

// snapshot counts as running what its workers report.
func snapshot(waiting int, workers ...scalers.Worker) scalers.Snapshot {
	q := scalers.Queue{Name: "default", Waiting: waiting}
	for _, w := range workers {
		for _, j := range w.Jobs {
			if j.Selected {
				q.Running += j.Count
			}
		}
	}
	return scalers.Snapshot{Queues: []scalers.Queue{q}, Workers: workers}
}

func edit(snap scalers.Snapshot, change func(*scalers.Snapshot)) scalers.Snapshot {
	snap.Queues = append([]scalers.Queue(nil), snap.Queues...)
	change(&snap)
	return snap
}

func recovering(snap scalers.Snapshot) scalers.Snapshot {
	snap.Recovering = true
	return snap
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

func kept(d decision) string { return names(d, func(v podDecision) bool { return v.Kept() }) }

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// proxied is a connection that cannot be traced to a pod.
func proxied(id string, jobs ...scalers.Job) scalers.Worker {
	return scalers.Worker{ID: id, Address: "proxy", Listening: true, Jobs: jobs}
}

func withClients(snap scalers.Snapshot, clients ...string) scalers.Snapshot {
	snap.Clients = map[string]bool{}
	for _, client := range clients {
		snap.Clients[client] = true
	}
	return snap
}

// withSilent adds a worker that last reported when a rig started.
func withSilent(snap scalers.Snapshot, w scalers.Worker) scalers.Snapshot {
	snap.SilentWorkers = []scalers.SilentWorker{{ID: w.ID, Host: w.Host, Since: epoch, MayHoldJob: len(w.Jobs) > 0}}
	return snap
}
