package policy

import (
	"cmp"
	"fmt"

	"github.com/busyhold/busyhold/internal/prose"
)

// A Warning is a promise of the settings that is not being kept.
type Warning struct {
	// Reason appears in Kubernetes events.
	Reason  WarningReason
	Message string
}

// A WarningReason names a kind of [Warning].
type WarningReason string

// The kinds of warning.
const (
	GraceTooShort WarningReason = "GraceTooShort"
	JobOverran    WarningReason = "JobOverran"
	WaitTooLong   WarningReason = "WaitTooLong"
)

func warnings(r reading, a *assessment) (all []Warning) {
	longest := r.settings.LongestJob
	if why := cmp.Or(r.grace.Fix, r.target.Unknown); longest > 0 && a.risk.awake && why != "" {
		all = append(all, Warning{GraceTooShort, fmt.Sprintf(
			"The pods are not known to give a job longestJob (%s) to finish, so a deploy can interrupt jobs: %s", prose.Span(longest), prose.Sentence(why))})
	}
	if a.risk.overran {
		all = append(all, Warning{JobOverran, fmt.Sprintf(
			"A job has run for more than longestJob (%s). Raise that, and the grace period with it.", prose.Span(longest))})
	}
	if a.demand.late != "" {
		all = append(all, Warning{WaitTooLong, "maxWait cannot be met: " + prose.Sentence(a.demand.late)})
	}
	return all
}
