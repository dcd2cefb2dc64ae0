package doctor

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/busyhold/busyhold/internal/cli/convert"
	"github.com/busyhold/busyhold/internal/cli/manifest"
	"github.com/busyhold/busyhold/internal/kube/keda"
	"github.com/busyhold/busyhold/internal/status/prose"
	"github.com/busyhold/busyhold/internal/trigger"
)

const fromEnv = trigger.EnvSuffix

var variableName = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)

var errMalformedTrigger = errors.New("the trigger's YAML is malformed")

// A queueTrigger is busyhold's, or one of KEDA's that busyhold replaces.
type queueTrigger struct {
	keda.Trigger

	index int
	label string
	// ours is false for one of KEDA's.
	ours     bool
	source   trigger.SystemName
	metadata map[string]string
	// unknownFields are those level with metadata that KEDA does not know.
	unknownFields []string
	// settings are zero unless the trigger is ours and valid.
	settings trigger.Settings
	invalid  error
}

func (t *queueTrigger) value(key string) string { return strings.TrimSpace(t.metadata[key]) }

func (e *exam) queueTriggers(unknown [][]string) []*queueTrigger {
	var triggers []*queueTrigger
	for i, spec := range e.Spec.Triggers {
		t := &queueTrigger{Trigger: spec, index: i, label: fmt.Sprintf("triggers[%d]", i), metadata: spec.Metadata(), unknownFields: unknown[i]}
		switch t.source = convert.SourceOf(spec, e.workload()); {
		case t.source != "":
		// The address gives away a trigger whose type or source is missing or misspelt.
		case trigger.IsOurs(t.Type, t.metadata), strings.Contains(t.value("scalerAddress"), "busyhold"):
			t.ours = true
			t.source, _, _ = trigger.ParseTarget(t.metadata)
			t.settings, t.invalid = convert.ParseUnresolved(t.source, t.metadata, nil)
		// With wrongly indented keys there is no telling whether it is meant for busyhold.
		case t.isExternal() && (len(t.metadata) == 0 || len(t.unknownFields) > 0):
		default:
			continue
		}
		triggers = append(triggers, t)
	}
	return triggers
}

func (e *exam) checkTrigger(ctx context.Context, t *queueTrigger) {
	if !e.checkShape(t) {
		t.settings, t.invalid = trigger.Settings{}, errMalformedTrigger
		return
	}
	var shown map[string]string
	if e.pod != nil {
		shown = e.checkEnv(ctx, t)
	}
	if t.MetricType == "Value" && !e.isJob() && !convert.IsRate(t.Trigger) && !t.observes() {
		e.add(Finding{
			ID: valueMetric, Severity: Error,
			Problem:     t.label + " has metricType: Value.",
			Consequence: fmt.Sprintf("The HPA multiplies the current replicas by the backlog every 15s, up to %d, and can fall below the busy pods.", e.MaxReplicas()),
			Fix:         "Remove metricType. The default, AverageValue, asks for one pod for each jobsPerPod jobs.",
		})
	}
	if !t.ours {
		return
	}
	e.checkValid(t, shown)
	e.checkSource(t)
	e.checkQueueNames(t)
	e.checkAuthentication(ctx, t)
	if t.observes() {
		return
	}
	e.checkExpectedJobLength(t)
	if t.UseCachedMetrics {
		e.add(Finding{
			ID: cachedMetrics, Severity: Error,
			Problem:     t.label + " has useCachedMetrics.",
			Consequence: "The HPA is served a value from before the latest jobs began, and removes the pods that took them.",
			Fix:         "Remove useCachedMetrics. busyhold answers from memory, so it saves the broker nothing.",
		})
	}
	if e.pod != nil && t.settings.JobsPerPodGiven {
		slots := 0
		for _, w := range e.workers() {
			if w.System == t.source {
				slots += w.Concurrency
			}
		}
		e.checkJobsPerPod(t.label, t.settings.JobsPerPod, slots)
	}
}

// checkJobsPerPod allows a wide margin: a backlog of short jobs is no reason for a pod each.
func (e *exam) checkJobsPerPod(label string, perPod float64, slots int) {
	const margin = 4
	if perPod == 0 || slots <= 0 {
		return
	}
	var consequence string
	switch {
	case perPod*margin <= float64(slots):
		consequence = fmt.Sprintf("The jobs that one pod can hold ask for %.0f pods.", float64(slots)/perPod)
	case perPod >= float64(slots*margin):
		consequence = fmt.Sprintf("No pod is added until %g jobs a pod are waiting or running, so jobs that take long also wait long.", perPod)
	default:
		return
	}
	e.add(Finding{
		ID: jobsPerPod, Severity: Warning, trigger: label,
		Problem:     fmt.Sprintf("%s: jobsPerPod is %g, and a pod takes %s at once.", label, perPod, prose.Count(slots, "job")),
		Consequence: consequence,
		Fix:         fmt.Sprintf("Set jobsPerPod: \"%d\", or change the workers' concurrency (for RabbitMQ, their prefetch).", slots),
	})
}

// scalerTLSParameters set up TLS from KEDA to the scaler. KEDA uses nothing else
// in an external trigger's TriggerAuthentication.
var scalerTLSParameters = []string{"caCert", "tlsClientCert", "tlsClientKey"}

func (e *exam) checkAuthentication(ctx context.Context, t *queueTrigger) {
	parameters, err := manifest.Parameters(ctx, e.scope(), t.Trigger)
	if err != nil && !errors.Is(err, manifest.ErrNotFound) {
		e.skip("what "+t.label+" expects of its authenticationRef", err)
		return
	}
	var ignored []string
	for _, p := range parameters {
		if !slices.Contains(scalerTLSParameters, p.Name) {
			ignored = append(ignored, p.Name)
		}
	}
	if len(ignored) > 0 {
		e.add(Finding{
			ID: ignoredAuth, Severity: Error,
			Problem:     fmt.Sprintf("%s takes %s from %s.", t.label, prose.And(ignored), t.AuthenticationRef),
			Consequence: "KEDA never passes a TriggerAuthentication's values to an external scaler, so busyhold connects without them.",
			Fix: "Give the worker each value as a variable, and name that in urlFromEnv or passwordFromEnv. " +
				"Or use a named connection in busyhold's config file.",
		})
	}
	hasRedisKeys := t.value("listName") != "" && t.value("url")+t.value("url"+fromEnv)+t.value("connection") == ""
	setsUpTLS := len(parameters) > len(ignored) || t.settings.Connection.UsesTLS()
	if isTrue(t.value("enableTLS")) && hasRedisKeys && !setsUpTLS {
		e.add(Finding{
			ID: leftoverTLS, Severity: Warning,
			Problem:     t.label + " has enableTLS, beside the keys of KEDA's redis trigger.",
			Consequence: "On an external trigger it means TLS from KEDA to busyhold. The link to Redis is plain text.",
			Fix:         "Give the address as url: rediss://HOST:PORT, and remove enableTLS unless busyhold serves TLS.",
		})
	}
}

func isTrue(text string) bool {
	return slices.Contains([]string{"true", "t", "1"}, strings.ToLower(text))
}
