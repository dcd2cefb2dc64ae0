package engine

import (
	"slices"

	"github.com/busyhold/busyhold/internal/jobsystem"
	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/policy"
)

// grace says whether every pod that is staying gives the trigger's jobs longestJob to finish.
func (t *tracked) grace(pods []*kube.Pod) (grace policy.Grace) {
	if t.settings.LongestJob == 0 {
		return grace
	}
	hasTimeout := jobsystem.Builtin.Lookup(t.settings.Source).HasShutdownTimeout
	// A terminating pod may be of an older spec, so it counts only while there is no other.
	anyStays := slices.ContainsFunc(pods, func(p *kube.Pod) bool { return !p.Terminating() })
	for _, pod := range pods {
		if anyStays && pod.Terminating() {
			continue
		}
		for _, worker := range pod.Workers {
			if fix := worker.Shortfall(t.settings.LongestJob, hasTimeout); fix != "" {
				return policy.Grace{Fix: fix}
			}
			grace.Covers = true
		}
	}
	return grace
}
