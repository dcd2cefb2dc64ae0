package remote

import (
	"slices"
	"time"

	"github.com/busyhold/busyhold/internal/status"
)

// A claim is how well one replica knows a workload.
type claim struct {
	report int
	// matched is unset if all that it was sent is stale or made by hand.
	matched bool
	// age is since it was last asked, by its own clock: clocks differ between nodes.
	age time.Duration
}

func (c claim) beats(other claim) bool {
	if c.matched != other.matched {
		return c.matched
	}
	return c.age < other.age
}

// Merge makes one report of the replicas' own. Each workload is described by
// the replica that KEDA asked last, and all times are by the first one's clock.
func Merge(reports []status.Report) status.Report {
	best := map[Filter]claim{}
	for i, report := range reports {
		for _, t := range report.Triggers {
			key, c := Filter{t.Namespace, t.Name}, claim{i, !t.Unmatched, report.Now.Sub(t.AskedAt)}
			if held, ok := best[key]; !ok || c.beats(held) {
				best[key] = c
			}
		}
	}

	merged := status.Report{Triggers: []status.Trigger{}, Brokers: []status.Broker{}}
	for i, report := range reports {
		if i == 0 {
			merged.Now = report.Now
		}
		brokers := map[string]bool{}
		for _, t := range report.Triggers {
			if best[Filter{t.Namespace, t.Name}].report == i {
				merged.Triggers = append(merged.Triggers, shifted(t, merged.Now.Sub(report.Now)))
				brokers[t.Broker] = true
			}
		}
		for _, b := range report.Brokers {
			if brokers[b.Name] {
				merged.Brokers = append(merged.Brokers, b)
			}
		}
	}
	merged.Sort()
	return merged
}

func shifted(t status.Trigger, by time.Duration) status.Trigger {
	shift := func(at *time.Time) {
		if !at.IsZero() {
			*at = at.Add(by)
		}
	}
	t.Pods, t.Workers, t.History = slices.Clone(t.Pods), slices.Clone(t.Workers), slices.Clone(t.History)
	shift(&t.ReadAt)
	shift(&t.AskedAt)
	shift(&t.HoldingSince)
	shift(&t.DoubtSince)
	for i := range t.Pods {
		shift(&t.Pods[i].OldestJob)
		shift(&t.Pods[i].DoubtSince)
	}
	for i := range t.Workers {
		shift(&t.Workers[i].OldestJob)
	}
	for i := range t.History {
		shift(&t.History[i].At)
	}
	return t
}
