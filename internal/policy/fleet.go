package policy

import (
	"cmp"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

const (
	// hpaActs is how long the HPA may take to act on a value.
	hpaActs = 10 * time.Second
	// podArrives is how long a pod that was asked for may take to start listening.
	podArrives = 5 * time.Minute
	// podReturns is how long a host may be missing while its pod is replaced.
	podReturns = time.Minute
)

// A census counts the listening workers that are, or may be, ours.
type census struct {
	// There are at least hosts pods behind them, and at most most. The two
	// differ when workers are connections, which a proxy may give one address.
	hosts, most int
	partial     bool // the broker does not show them all
}

func takeCensus(snap scalers.Snapshot, owners []owner, t Target) census {
	hosts, most := map[string]bool{}, map[string]bool{}
	for i, w := range snap.Workers {
		o := owners[i]
		if !w.Listening || o == stranger || (o >= 0 && t.leaving(t.Pods[o])) {
			continue
		}
		host := w.Host
		if o >= 0 {
			host = t.Pods[o].UID
		}
		hosts[cmp.Or(host, w.Address, w.ID)] = true
		most[cmp.Or(host, w.ID)] = true
	}
	return census{hosts: len(hosts), most: len(most), partial: snap.Untraced != "" || len(most) == 0}
}

// A fleet tracks how many pods the workload has: the number that can be
// repeated to the HPA without adding a pod or losing one.
type fleet struct {
	size    int
	settled bool // size has been set since work began
	told    bool // by Kubernetes, which counts better than the broker does
	asked   peak // the pods that demand has called for
	seen    peak
}

// update returns the size. asked is the pods that demand called for at the
// last decision, and working is whether there is work to keep pods for.
func (f *fleet) update(a Assessment, t Target, asked, runningPods int, working bool, now time.Time) int {
	if t.known() {
		f.follow(t, f.asked.add(asked, hpaActs, now))
		return f.size
	}

	c := a.workers
	asked, seen := f.asked.add(asked, podArrives, now), f.seen.add(c.most, podReturns, now)
	switch {
	case !f.settled || !working:
		f.size, f.told = c.hosts, false
	case a.recovering:
		f.size = max(f.size, c.hosts)
	case !c.partial && !f.told:
		f.size = min(f.size, seen)
	}
	// A host that demand did not bring is a rollout's surge, or someone else's.
	f.size = max(f.size, min(asked, c.most))
	if c.partial {
		f.size = max(f.size, runningPods)
	}
	f.settled = working
	return f.size
}

// follow takes the size from Kubernetes. Near its target the HPA adopts the
// number of pods that exist, surge included, so repeating that during a
// rollout would raise it again and again.
func (f *fleet) follow(t Target, asked int) {
	if f.settled && t.Rollout {
		f.size = min(t.Replicas, max(f.size, asked))
	} else {
		f.size = t.Replicas
	}
	f.settled, f.told = true, true
}
