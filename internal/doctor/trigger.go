package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/busyhold/busyhold/internal/keda"
	"github.com/busyhold/busyhold/internal/prose"
	"github.com/busyhold/busyhold/internal/trigger"
)

const fromEnv = trigger.EnvSuffix

var variableName = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)

// A queueTrigger is busyhold's, or one of KEDA's that busyhold replaces.
type queueTrigger struct {
	keda.Trigger

	index    int
	label    string
	ours     bool
	source   trigger.Source
	metadata map[string]string
	// settings are zero unless the trigger is ours and valid.
	settings trigger.Settings
	invalid  error
}

func (t *queueTrigger) value(key string) string { return strings.TrimSpace(t.metadata[key]) }

func queueTriggers(specs []keda.Trigger) []*queueTrigger {
	var triggers []*queueTrigger
	for i, spec := range specs {
		t := &queueTrigger{Trigger: spec, index: i, label: fmt.Sprintf("triggers[%d]", i), metadata: spec.Metadata()}
		switch {
		case t.Type == "rabbitmq":
			t.source = trigger.RabbitMQ
		case (t.Type == "redis" || t.Type == "redis-sentinel") && strings.Contains(":"+t.value("listName"), ":queue:"):
			t.source = trigger.Sidekiq
		// The address gives away a trigger whose type or source is missing or misspelt.
		case trigger.IsOurs(t.Type, t.metadata), strings.Contains(t.value("scalerAddress"), "busyhold"):
			t.ours = true
			t.source, _, _ = trigger.ParseTarget(t.metadata)
			t.settings, t.invalid = parseUnresolved(t.source, t.metadata)
		default:
			continue
		}
		triggers = append(triggers, t)
	}
	return triggers
}

// parseUnresolved parses metadata whose FromEnv keys still hold the names of
// variables. Each gets a stand-in that goes with any other keys.
func parseUnresolved(source trigger.Source, metadata map[string]string) (trigger.Settings, error) {
	resolved := maps.Clone(metadata)
	for key, name := range metadata {
		base, ok := strings.CutSuffix(key, fromEnv)
		if !ok || name == "" {
			continue
		}
		switch base = strings.ToLower(base); {
		case source == trigger.RabbitMQ && (base == "url" || base == "host"):
			resolved[key] = "amqps://user:password@broker"
		case base == "url":
			resolved[key] = "rediss://user:password@broker"
		case base == "managementurl":
			resolved[key] = "https://broker"
		case base == "brokerca" || base == "brokercert" || base == "brokerkey" || base == "keyprefix":
			resolved[key] = ""
		case base == "brokerinsecure":
			resolved[key] = "false"
		default:
			resolved[key] = "1000" // a fine host, port, database, name and timeout
		}
	}
	// A certificate may be written out while its key comes from a variable.
	if metadata["brokerKey"+fromEnv] != "" && metadata["brokerCert"] != "" || metadata["brokerCert"+fromEnv] != "" && metadata["brokerKey"] != "" {
		delete(resolved, "brokerCert")
		delete(resolved, "brokerKey")
	}
	return trigger.Parse(resolved)
}

func (e *exam) checkTrigger(ctx context.Context, t *queueTrigger) {
	if e.pod != nil {
		e.checkEnv(ctx, t)
	}
	if t.MetricType == "Value" && !e.isJob() && !t.isRate() {
		e.add(Finding{
			ID: valueMetric, Severity: Error,
			Problem:     t.label + " has metricType: Value.",
			Consequence: fmt.Sprintf("The HPA multiplies the current replicas by the backlog every 15s, up to %d, and can fall below the busy pods.", e.MaxReplicas()),
			Fix:         "Remove metricType. The default, AverageValue, asks for one pod for each jobsPerPod jobs.",
		})
	}
	if !t.ours {
		e.suggestTrigger(ctx, t)
		return
	}
	e.checkValid(t)
	e.checkQueueNames(t)
	e.checkAuthentication(ctx, t)
	e.checkExpectedJobLength(t)
	if t.UseCachedMetrics {
		e.add(Finding{
			ID: cachedMetrics, Severity: Error,
			Problem:     t.label + " has useCachedMetrics.",
			Consequence: "The HPA is served a value from before the latest jobs began, and removes the pods that took them.",
			Fix:         "Remove useCachedMetrics. busyhold answers from memory, so it saves the broker nothing.",
		})
	}
	if t.source == trigger.Sidekiq && e.pod != nil {
		threads := 0
		for _, w := range e.workers() {
			threads += w.concurrency
		}
		e.checkJobsPerPod(t.label, t.settings.JobsPerPod, threads)
	}
}

func (e *exam) checkValid(t *queueTrigger) {
	refused := func(problem, consequence, fix string) {
		e.add(Finding{ID: invalidTrigger, Severity: Error, Problem: t.label + ": " + problem + ".", Consequence: consequence, Fix: fix})
	}
	const dead = "The trigger gives no value, so the workload neither wakes nor scales on it."
	if t.invalid != nil {
		refused(t.invalid.Error(), dead, "Correct that key; docs/trigger.md describes them all.")
	}
	if problem := addressProblem(t.value("scalerAddress")); problem != "" {
		refused("scalerAddress "+problem, dead, "Set it to busyhold's Service, such as "+usualAddress+".")
	}
	if t.Type != "external" && t.Type != "external-push" {
		refused(fmt.Sprintf("its type is %q", t.Type), dead, "Use type: external-push, or external in a ScaledJob.")
	}
	if t.Type == "external-push" && e.isJob() {
		refused("a ScaledJob cannot use external-push", dead, "Use type: external.")
	}
	for _, key := range slices.Sorted(maps.Keys(t.RawMetadata)) {
		if raw := string(t.RawMetadata[key]); raw != "null" && !strings.HasPrefix(raw, `"`) && variableName.MatchString(key) {
			refused(key+" is not a string", "Kubernetes refuses the whole object.", "Put the value in quotes. Write a list as one string, with commas.")
		}
	}
}

// addressProblem says why KEDA's gRPC client would not reach busyhold at address, if it can tell.
func addressProblem(address string) string {
	switch lower := strings.ToLower(address); {
	case address == "":
		return "is missing"
	case strings.HasPrefix(lower, "http://"), strings.HasPrefix(lower, "https://"):
		return "is a URL, not host:port"
	case !strings.Contains(strings.TrimPrefix(lower, "dns:"), ":"):
		return "has no port, so KEDA dials 443"
	}
	return ""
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
		ID: jobsPerPod, Severity: Warning,
		Problem:     fmt.Sprintf("%s: jobsPerPod is %g, and a pod takes %s at once.", label, perPod, prose.Count(slots, "job")),
		Consequence: consequence,
		Fix:         fmt.Sprintf("Set jobsPerPod: \"%d\", or change the workers' concurrency (for RabbitMQ, their prefetch).", slots),
	})
}

// linkParameters are all that KEDA uses of an external trigger's TriggerAuthentication.
var linkParameters = []string{"caCert", "tlsClientCert", "tlsClientKey"}

func (e *exam) checkAuthentication(ctx context.Context, t *queueTrigger) {
	parameters, err := e.authParameters(ctx, t)
	if err != nil && !errors.Is(err, errAbsent) {
		e.skip("what "+t.label+" expects of its authenticationRef", err)
		return
	}
	var ignored []string
	for _, p := range parameters {
		if !slices.Contains(linkParameters, p.Parameter) {
			ignored = append(ignored, p.Parameter)
		}
	}
	if len(ignored) > 0 {
		e.add(Finding{
			ID: ignoredAuth, Severity: Error,
			Problem:     fmt.Sprintf("%s takes %s from %s.", t.label, prose.And(ignored), t.AuthenticationRef.Name),
			Consequence: "KEDA never passes a TriggerAuthentication's values to an external scaler, so busyhold connects without them.",
			Fix: "Give the worker each value as a variable, and name that in urlFromEnv or passwordFromEnv. " +
				"Or use a named connection in busyhold's config file.",
		})
	}
	if isTrue(t.value("enableTLS")) && t.value("listName") != "" && len(parameters) == len(ignored) &&
		t.value("url")+t.value("url"+fromEnv)+t.value("connection") == "" && !t.settings.Connection.UsesTLS() {
		e.add(Finding{
			ID: leftoverTLS, Severity: Warning,
			Problem:     t.label + " has enableTLS, beside the keys of KEDA's redis trigger.",
			Consequence: "On an external trigger it means TLS from KEDA to busyhold. The link to Redis is plain text.",
			Fix:         "Give the address as url: rediss://HOST:PORT, and remove enableTLS unless busyhold serves TLS.",
		})
	}
}

func (e *exam) authParameters(ctx context.Context, t *queueTrigger) ([]authParameter, error) {
	ref := t.AuthenticationRef
	if ref == nil {
		return nil, nil
	}
	auth, err := get[authentication](ctx, e, keda.GroupVersion.WithKind(cmp.Or(ref.Kind, authKind.Kind)), ref.Name)
	if err != nil {
		return nil, err
	}
	s := auth.Spec
	for i := range s.Env {
		s.Env[i].isVariable = true
	}
	return slices.Concat(s.SecretTargetRef, s.ConfigMapTargetRef, s.Env, s.BoundServiceAccountToken,
		s.HashiCorpVault.Secrets, s.AzureKeyVault.Secrets, s.GCPSecretManager.Secrets, s.AWSSecretManager.Secrets), nil
}

func isTrue(text string) bool {
	return slices.Contains([]string{"true", "t", "1"}, strings.ToLower(text))
}
