package policy

import (
	"cmp"
	"fmt"

	"github.com/busyhold/busyhold/internal/prose"
	"github.com/busyhold/busyhold/scalers"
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
	GraceTooShort   WarningReason = "GraceTooShort"
	JobOverran      WarningReason = "JobOverran"
	WaitTooLong     WarningReason = "WaitTooLong"
	WorkerSilent    WarningReason = "WorkerSilent"
	WorkersUntraced WarningReason = "WorkersUntraced"
	SuspectQueue    WarningReason = "SuspectQueue"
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
	if r.snapshot.Suspect != "" {
		all = append(all, Warning{SuspectQueue, prose.Sentence(r.snapshot.Suspect)})
	}
	if r.snapshot.Brokerwide != nil {
		all = append(all, brokerwideWarnings(r.snapshot, &a.risk.silence)...)
	}
	return all
}

// brokerwideWarnings say what to change where workers are known only by their own reports.
func brokerwideWarnings(snapshot *scalers.Snapshot, s *silence) (all []Warning) {
	if s.cause != "" {
		all = append(all, Warning{WorkerSilent, fmt.Sprintf(
			"No worker is heard on %s, so it counts as busy. %s", s.where, snapshot.Brokerwide.SilenceAdvice)})
	}
	if snapshot.Untraced != "" {
		all = append(all, Warning{WorkersUntraced, "Jobs cannot be traced to pods: " + prose.Sentence(snapshot.Untraced)})
	}
	return all
}
