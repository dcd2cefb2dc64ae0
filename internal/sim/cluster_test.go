package sim

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/busyhold/busyhold/internal/policy"
)

// memory is how many seconds of the API server's past the caches can show.
const memory = 4

type cluster struct {
	pods       []*pod // including those that a cache still shows
	created    int
	generation int

	replicas int
	// readAt is the moment described by the reading that set replicas.
	readAt int
	past   [memory]spec
	// surgeAdopted means that the HPA has raised the count to a rollout's surge, which it will take back.
	surgeAdopted bool
	keptAwake    bool
}

type spec struct {
	replicas, readAt int
	rollout          bool
}

type pod struct {
	name                  string
	ips                   []string
	generation, createdAt int
	// With no readiness probe a pod is Ready before its worker has booted.
	scheduledAt, readyAt, bootAt int
	sickAt, wellAt               int
	deletedAt, goneAt            int

	status
	past [memory]status

	worker *worker
	// rewrites counts the writes to it since rewritesFrom.
	rewrites, rewritesFrom int
}

// status is a pod as the API server has it.
type status struct {
	exists, terminating bool
	phase               policy.Phase
	marks               policy.Marks
	version             int
}

func (p *pod) live() bool { return p.exists && !p.terminating }

func (w *world) ago(lag int) int { return max(0, w.now-lag) % memory }

func (w *world) startCluster() {
	w.cluster.replicas = w.Pods
	for range w.Pods {
		p := w.createPod()
		p.scheduledAt, p.readyAt, p.phase = long, long, policy.Ready
		p.worker = w.startWorker(p, p.name, p.ips[0], long)
	}
	for i := range w.Strangers {
		name := "stranger-" + strconv.Itoa(i)
		w.startWorker(nil, name, "ip-"+name, long)
	}
}

func (w *world) createPod() *pod {
	c := &w.cluster
	c.created++
	w.podsStarted++
	p := &pod{name: "worker-" + strconv.Itoa(c.created), generation: c.generation, status: status{exists: true}}
	p.createdAt = w.now
	p.ips = []string{"ip-" + p.name}
	p.scheduledAt = w.now + 1 + w.upTo(w.SlowStart)
	p.readyAt = p.scheduledAt + 3 + w.Boot + w.upTo(w.SlowStart)
	// The kubelet may report a pod after its worker has begun.
	p.bootAt = p.readyAt - 1 + w.upTo(1+w.SlowStart)
	c.pods = append(c.pods, p)
	return p
}

// runPods plays the scheduler and the kubelet.
func (w *world) runPods() {
	for _, p := range w.cluster.pods {
		if p.exists {
			w.podSeconds++
		}
		switch {
		case !p.exists:
		case p.terminating:
			if p.worker == nil || len(p.worker.jobs) == 0 || w.now >= p.deletedAt+w.Grace {
				p.exists, p.goneAt = false, w.now
				w.stopWorker(p.worker)
			}
		default:
			if p.phase < policy.NotReady && !w.cluster.outdated(p) && w.during(badImage) {
				p.readyAt, p.bootAt = max(p.readyAt, w.now+2), max(p.bootAt, w.now+2)
			}
			if phase := p.phaseAt(w.now); phase != p.phase {
				p.phase, p.version, w.stirredAt = phase, p.version+1, w.now
			}
			if p.worker == nil && w.now >= p.bootAt && !w.during(brokerDown) {
				p.worker = w.startWorker(p, p.name, p.ips[0], w.now)
			}
		}
	}
	w.cluster.pods = slices.DeleteFunc(w.cluster.pods, func(p *pod) bool { return !p.exists && w.now > p.goneAt+memory })
}

func (p *pod) phaseAt(now int) policy.Phase {
	switch {
	case now < p.scheduledAt:
		return policy.Unscheduled
	case now < p.readyAt:
		return policy.Pending
	case now >= p.sickAt && now < p.wellAt:
		return policy.NotReady
	}
	return policy.Ready
}

// publish records this second for the caches.
func (w *world) publish() {
	c := &w.cluster
	for _, p := range c.pods {
		p.past[w.ago(0)] = p.status
	}
	c.past[w.ago(0)] = spec{c.replicas, c.readAt, c.count(c.outdated) > 0}
}

func (c *cluster) outdated(p *pod) bool { return p.generation < c.generation }

func (c *cluster) count(test func(*pod) bool) (n int) {
	for _, p := range c.pods {
		if p.live() && test(p) {
			n++
		}
	}
	return n
}

func anyPod(*pod) bool    { return true }
func isReady(p *pod) bool { return p.phase == policy.Ready }

func (w *world) scale(replicas, readAt int) {
	if c := &w.cluster; replicas != c.replicas {
		c.replicas, c.readAt = replicas, readAt
	}
}

// runDeployment rolls out with a surge, and maxUnavailable 0.
func (w *world) runDeployment() {
	c := &w.cluster
	want := spec{replicas: c.replicas, readAt: c.readAt}
	if w.ActLag > 0 {
		want = c.past[w.ago(w.ActLag-1)]
	}
	old, all := c.count(c.outdated), c.count(anyPod)
	rolling, surge := old > 0, max(1, (want.replicas*w.SurgePercent+99)/100)
	// While no new pod is Ready, an old one goes only because the count was lowered.
	stuck := c.count(func(p *pod) bool { return !c.outdated(p) && isReady(p) }) == 0 && all <= c.past[w.ago(memory-1)].replicas+surge
	for ; old > 0 && (c.count(isReady) > want.replicas || all > want.replicas+surge || want.replicas == 0); old, all = old-1, all-1 {
		p := w.victim(c.outdated)
		if stuck && !c.surgeAdopted {
			w.checkVictim(p, want.readAt)
		}
		w.deletePod(p)
	}
	for ; all-old > want.replicas; all-- {
		p := w.victim(func(p *pod) bool { return !c.outdated(p) })
		if !rolling {
			w.checkVictim(p, want.readAt)
		}
		w.deletePod(p)
	}
	for ; all-old < want.replicas && all < want.replicas+surge; all++ {
		w.createPod()
	}
}

// victim chooses as a ReplicaSet does, from its cache. Its further rules go by
// nodes and ages, so ties are left to chance.
func (w *world) victim(among func(*pod) bool) *pod {
	pods := slices.DeleteFunc(slices.Clone(w.cluster.pods), func(p *pod) bool { return !p.live() || !among(p) })
	if w.StatefulSet {
		return pods[len(pods)-1]
	}
	w.rand.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
	return slices.MinFunc(pods, func(p, q *pod) int {
		a, b := p.past[w.ago(w.CacheLag)], q.past[w.ago(w.CacheLag)]
		return cmp.Or(cmp.Compare(a.phase, b.phase), cmp.Compare(a.marks.Cost, b.marks.Cost))
	})
}

func (w *world) deletePod(p *pod) {
	p.terminating, p.version, p.deletedAt, w.stirredAt = true, p.version+1, w.now, w.now
	if p.worker != nil {
		p.worker.quiet = true
	}
}

// consolidate evicts a pod, unless that has asked node autoscalers not to.
func (w *world) consolidate() {
	pods := w.cluster.pods
	if len(pods) == 0 {
		return
	}
	if p := pods[w.upTo(len(pods)-1)]; p.live() && !p.marks.Pin {
		w.checkEviction(p)
		w.deletePod(p)
	}
}

// target is the workload as busyhold's cache has it.
func (w *world) target() policy.Target {
	if w.NoKubernetes {
		return policy.Target{Unknown: "no access to Kubernetes"}
	}
	then := w.ago(w.ViewLag)
	t := policy.Target{Replicas: w.cluster.past[then].replicas, Rollout: w.cluster.past[then].rollout, MaxReplicas: w.MaxPods}
	if w.StatefulSet {
		t.NoReplicaSet = "the target is a StatefulSet"
	}
	for _, p := range w.cluster.pods {
		if s := &p.past[then]; s.exists && !w.PodsNotFound {
			t.Pods = append(t.Pods, policy.Pod{
				Name: p.name, UID: p.name, Hostname: p.name, IPs: p.ips,
				Phase: s.phase, Terminating: s.terminating, Cost: s.marks.Cost, Marks: s.marks, Created: clock(p.createdAt),
			})
		}
	}
	return t
}
