package sidekiq

import (
	"slices"
	"time"
)

// These bound what is remembered of processes that stopped reporting without signing off.
const (
	rememberSilentFor = 24 * time.Hour
	maxPruned         = 1000
	maxPrunedSize     = maxRosterSize / 4
)

// silent reports whether the process was seen to report, and has stopped.
func (p *process) silent(now time.Time) bool {
	return !p.alive && !p.beatAt.IsZero() && now.Sub(p.beatAt) < rememberSilentFor
}

func (p *process) mayHoldJob() bool { return !p.quiet && (p.load() > 0 || p.mayHaveTaken) }

// needsWatch reports whether a touch of its queues would change what is known of the process.
func (p *process) needsWatch() bool { return p.fetching() || (!p.quiet && !p.mayHoldJob()) }

// forgetPruned drops the pruned processes that are too old, or too many.
func (r *roster) forgetPruned(now time.Time) {
	var pruned []*process
	for _, p := range r.processes {
		if p.pruned {
			pruned = append(pruned, p)
		}
	}
	slices.SortFunc(pruned, func(a, b *process) int { return b.beatAt.Compare(a.beatAt) })
	size := 0
	for i, p := range pruned {
		size += p.size()
		if tooMany := i >= maxPruned || size > maxPrunedSize; tooMany || !p.silent(now) {
			r.remove(p)
		}
	}
}

// silentHosts returns the hosts of the members of the set that have no heartbeat.
func (r *roster) silentHosts() []string {
	var hosts []string
	for _, p := range r.processes {
		if !p.alive && !p.pruned {
			hosts = append(hosts, p.host)
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// missesBeats reports whether the heartbeat of some process is late or gone.
func (r *roster) missesBeats(now time.Time) bool {
	for _, p := range r.processes {
		if !p.beating(now) {
			return true
		}
	}
	return false
}
