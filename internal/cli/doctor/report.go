package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/busyhold/busyhold/internal/status/prose"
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

	// trigger is the label of the trigger that a finding is about, if the scaler may know better.
	trigger string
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
	// Note is a possible problem that the manifests cannot confirm.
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

var (
	abruptStop         = newID("abrupt-stop")
	autoAck            = newID("auto-ack")
	blockingBudget     = newID("blocking-budget")
	cachedMetrics      = newID("cached-metrics")
	consumerTimeout    = newID("consumer-timeout")
	requestRefused     = newID("request-refused")
	drainTimeout       = newID("drain-timeout")
	fallbackScalesDown = newID("fallback-scales-down")
	fallbackWakes      = newID("fallback-wakes")
	fixedName          = newID("fixed-name")
	highPrefetch       = newID("high-prefetch")
	hpaUnknown         = newID("hpa-unknown")
	ignoredAuth        = newID("ignored-auth")
	invalidManifest    = newID("invalid-manifest")
	invalidTrigger     = newID("invalid-trigger")
	jobsPerPod         = newID("jobs-per-pod")
	kedaTrigger        = newID("keda-trigger")
	leftoverTLS        = newID("leftover-tls")
	missingEnv         = newID("missing-env")
	missingRequests    = newID("missing-requests")
	missingTarget      = newID("missing-target")
	noBehavior         = newID("no-behavior")
	noKeepAwake        = newID("no-keep-awake")
	shortGracePeriod   = newID("short-grace-period")
	unprotectedNode    = newID("unprotected-node")
	slowScaleOut       = newID("slow-scale-out")
	targetMissed       = newID("target-missed")
	noWorker           = newID("no-worker")
	notReady           = newID("not-ready")
	pinnedNode         = newID("pinned-node")
	removedSetting     = newID("removed-setting")
	scalingModifiers   = newID("scaling-modifiers")
	secondAutoscaler   = newID("second-autoscaler")
	shellWrapper       = newID("shell-wrapper")
	shortCooldown      = newID("short-cooldown")
	sidekiqTimeout     = newID("sidekiq-timeout")
	silentWorker       = newID("silent-worker")
	spaceInQueue       = newID("space-in-queue")
	steadyTraffic      = newID("steady-traffic")
	suspectAddress     = newID("suspect-address")
	suspectQueue       = newID("suspect-queue")
	triggerFailing     = newID("trigger-failing")
	unlistedQueue      = newID("unlisted-queue")
	unprotectedJobs    = newID("unprotected-jobs")
	unprovenStop       = newID("unproven-stop")
	unusedGrace        = newID("unused-grace")
	valueMetric        = newID("value-metric")
	wrongSource        = newID("wrong-source")
)

// ids holds every ID that newID has made.
var ids []ID

func newID(id ID) ID {
	ids = append(ids, id)
	return id
}

// ParseID reads a check's name.
func ParseID(text string) (ID, error) {
	id := ID(strings.ToLower(strings.TrimSpace(text)))
	if !slices.Contains(ids, id) {
		return "", fmt.Errorf("no check is called %q; there are %s", text, prose.And(ids))
	}
	return id, nil
}
