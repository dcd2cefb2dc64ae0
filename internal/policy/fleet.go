package policy

import (
	"cmp"
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

const (
	// hpaActs is how long the HPA may take to act on a value.
	hpaActs = 10 * time.Second
	// podArrives is how long a pod that was asked for may take to start listening.
	podArrives = 5 * time.Minute
	// podReturns is how long the number of hosts must stand still before a
	// missing one is taken to be gone, and not being replaced.
	podReturns = time.Minute
	// hpaTolerancePercent is how far from its target the HPA changes nothing.
	hpaTolerancePercent = 10
)

// A census counts the listening workers that are, or may be, ours.
type census struct {
	// There are at least hosts pods behind them, and at most most. The two
	// differ when workers are connections, which a proxy may give one address.
	hosts, most int
	partial     bool // the broker does not show them all
}

func takeCensus(snap scalers.Snapshot, owners []owner, pods []podWork) census {
	var c census
	for i := range pods {
		if pods[i].listening {
			c.hosts++
		}
	}
	c.most = c.hosts

	seen := map[string]bool{}
	for i, o := range owners {
		w := &snap.Workers[i]
		// A connection that polls never listens. A quiet process is on its way out.
		polls := w.Host == "" && slices.ContainsFunc(w.Jobs, func(j scalers.Job) bool { return j.Selected })
		if o != stray || (!w.Listening && !polls) {
			continue
		}
		host := cmp.Or(w.Host, w.Address, w.ID)
		if !seen[host] {
			c.hosts++
		}
		if !seen[host] || w.Host == "" {
			c.most++
		}
		seen[host] = true
	}
	c.partial = snap.Untraced != ""
	return c
}

// A fleet tracks how many pods the workload has: the number that can be
// repeated to the HPA without adding a pod or losing one.
type fleet struct {
	size    int
	settled bool // size has been set since work began
	told    bool // by Kubernetes, which counts better than the broker does
	asked   peak // the pods that demand has called for

	seen   int       // the last census
	seenAt time.Time // when it changed
	// grownAt is when size was last raised to hosts that demand did not bring.
	grownAt time.Time
	// overcounted means that still more hosts followed, so some were not replicas of ours.
	overcounted bool
}

// update returns the size. asked is the pods that demand called for at the
// last decision.
func (f *fleet) update(a *Assessment, others []Assessment, t Target, asked, runningPods int, now time.Time) int {
	othersSize := 0
	for i := range others {
		othersSize = max(othersSize, others[i].size)
	}
	if t.known() {
		f.follow(t, max(f.asked.add(asked, hpaActs, now), othersSize))
		return f.size
	}

	c := a.workers
	asked = f.asked.add(max(asked, othersSize), podArrives, now)
	if c.most != f.seen {
		f.seen, f.seenAt = c.most, now
	}
	switch {
	case a.recovering:
		f.size, f.seenAt = max(f.size, c.hosts), now
	case !f.settled || !a.protecting:
		f.size, f.told, f.grownAt, f.overcounted = c.hosts, false, time.Time{}, false
	case !c.partial && c.most > 0 && !f.told && now.Sub(f.seenAt) > podReturns:
		f.size = min(f.size, c.most)
	}
	f.size = max(f.size, min(asked, c.most))
	f.growToLastingHosts(c.hosts, now)
	if c.partial {
		// With no workers to count, each running job may be on a pod of its own.
		f.size = max(f.size, min(max(asked, runningPods), a.Running))
	}
	f.settled = a.protecting
	return f.size
}

// growToLastingHosts counts the hosts that something else added, such as a cron
// trigger, once they have outlasted a rollout's surge. If holding them brings
// yet more, they were not replicas of ours, and it does not count such hosts again.
func (f *fleet) growToLastingHosts(hosts int, now time.Time) {
	if hosts <= f.size || f.overcounted {
		return
	}
	if now.Sub(f.grownAt) < podArrives {
		f.overcounted = true
		return
	}
	if now.Sub(f.seenAt) > podReturns {
		f.size, f.grownAt = hosts, now
	}
}

// follow takes the size from Kubernetes. Within its tolerance the HPA adopts the
// number of pods that exist, surge included, so repeating that during a
// rollout would raise it again and again. A greater rise has some other cause.
func (f *fleet) follow(t Target, asked int) {
	ours := max(f.size, asked)
	withinTolerance := t.Replicas*(100-hpaTolerancePercent) <= ours*100
	if f.settled && t.Rollout && withinTolerance {
		f.size = min(t.Replicas, ours)
	} else {
		f.size = t.Replicas
	}
	f.settled, f.told = true, true
}

// A peak holds the numbers that may yet be the highest of a sliding window,
// oldest and highest first.
type peak []crest

type crest struct {
	value int
	at    time.Time
}

// add returns the highest number of the window that ends now.
func (p *peak) add(value int, window time.Duration, now time.Time) int {
	*p = slices.DeleteFunc(*p, func(c crest) bool { return c.value <= value || now.Sub(c.at) > window })
	*p = append(*p, crest{value, now})
	return (*p)[0].value
}
