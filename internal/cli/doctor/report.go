package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/busyhold/busyhold/internal/prose"
)

// Report is the result of one examination. Its JSON form is `doctor -o json`.
type Report struct {
	// Examined names each ScaledObject and ScaledJob that has a busyhold
	// trigger, or one that busyhold replaces.
	Examined  []string    `json:"examined"`
	Findings  []Finding   `json:"findings"`
	Unchecked []Unchecked `json:"unchecked"`
}

// A Finding is one thing to change.
type Finding struct {
	ID       ID       `json:"id"`
	Severity Severity `json:"severity"`
	// Object is the ScaledObject or ScaledJob, and Origin the file:line that it starts at.
	Object      string `json:"object"`
	Origin      string `json:"origin,omitempty"`
	Problem     string `json:"problem"`
	Consequence string `json:"consequence"`
	Fix         string `json:"fix"`
	// Snippet is YAML that goes with Fix.
	Snippet string `json:"snippet,omitempty"`
}

// Unchecked is something that could not be looked at.
type Unchecked struct {
	Object string `json:"object,omitempty"`
	What   string `json:"what"`
	Reason string `json:"reason"`
}

// Count returns how many findings are at least this severe.
func (r Report) Count(atLeast Severity) int {
	n := 0
	for _, f := range r.Findings {
		if f.Severity.rank() <= atLeast.rank() {
			n++
		}
	}
	return n
}

// Severity says how much a finding matters.
type Severity string

const (
	// Error is a setup that does not work, or that undoes busyhold's protection.
	Error Severity = "error"
	// Warning is one that can interrupt a job or waste pods.
	Warning Severity = "warning"
	// Note is a doubt that the manifests cannot settle.
	Note Severity = "note"
)

func (s Severity) rank() int { return slices.Index([]Severity{Error, Warning, Note}, s) }

// ParseSeverity reads a severity's name.
func ParseSeverity(text string) (Severity, error) {
	s := Severity(strings.ToLower(strings.TrimSpace(text)))
	if s.rank() < 0 {
		return "", fmt.Errorf("%q is not error, warning or note", text)
	}
	return s, nil
}

// ID names a check. Users' CI refers to these, so they never change.
type ID string

const (
	autoAck            ID = "auto-ack"
	blockingBudget     ID = "blocking-budget"
	cachedMetrics      ID = "cached-metrics"
	consumerTimeout    ID = "consumer-timeout"
	defenceFailed      ID = "defence-failed"
	drainTimeout       ID = "drain-timeout"
	fallbackScalesDown ID = "fallback-scales-down"
	fallbackWakes      ID = "fallback-wakes"
	hpaUnknown         ID = "hpa-unknown"
	ignoredAuth        ID = "ignored-auth"
	invalidManifest    ID = "invalid-manifest"
	invalidTrigger     ID = "invalid-trigger"
	jobsPerPod         ID = "jobs-per-pod"
	kedaTrigger        ID = "keda-trigger"
	leftoverTLS        ID = "leftover-tls"
	missingEnv         ID = "missing-env"
	missingRequests    ID = "missing-requests"
	missingTarget      ID = "missing-target"
	noBehavior         ID = "no-behavior"
	noKeepAwake        ID = "no-keep-awake"
	notReady           ID = "not-ready"
	otherTrigger       ID = "other-trigger"
	pinnedNode         ID = "pinned-node"
	scalingModifiers   ID = "scaling-modifiers"
	secondAutoscaler   ID = "second-autoscaler"
	shellWrapper       ID = "shell-wrapper"
	shortCooldown      ID = "short-cooldown"
	sidekiqTimeout     ID = "sidekiq-timeout"
	spaceInQueue       ID = "space-in-queue"
	steadyTraffic      ID = "steady-traffic"
	suspectAddress     ID = "suspect-address"
	triggerFailing     ID = "trigger-failing"
	unlistedQueue      ID = "unlisted-queue"
	unprotectedJobs    ID = "unprotected-jobs"
	unusedGrace        ID = "unused-grace"
	valueMetric        ID = "value-metric"
)

var ids = []ID{
	autoAck, blockingBudget, cachedMetrics, consumerTimeout, defenceFailed, drainTimeout, fallbackScalesDown, fallbackWakes,
	hpaUnknown, ignoredAuth, invalidManifest, invalidTrigger, jobsPerPod, kedaTrigger, leftoverTLS,
	missingEnv, missingRequests, missingTarget, noBehavior, noKeepAwake, notReady, otherTrigger, pinnedNode, scalingModifiers,
	secondAutoscaler, shellWrapper, shortCooldown, sidekiqTimeout, spaceInQueue, steadyTraffic, suspectAddress,
	triggerFailing, unlistedQueue, unprotectedJobs, unusedGrace, valueMetric,
}

// ParseID reads a check's name.
func ParseID(text string) (ID, error) {
	id := ID(strings.ToLower(strings.TrimSpace(text)))
	if !slices.Contains(ids, id) {
		return "", fmt.Errorf("no check is called %q; there are %s", text, prose.And(ids))
	}
	return id, nil
}
