package doctor

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/busyhold/busyhold/internal/cli/convert"
	"github.com/busyhold/busyhold/internal/cli/manifest"
	"github.com/busyhold/busyhold/internal/status/prose"
	"github.com/busyhold/busyhold/internal/trigger"
)

const (
	givesNoValue = "The trigger gives no value, so the workload neither wakes nor scales on it."
	refusedWhole = "Kubernetes refuses the whole object."
)

// triggerFields are all that KEDA takes at the level of metadata.
var triggerFields = []string{"type", "name", "metadata", "metricType", "useCachedMetrics", "authenticationRef"}

// unknownFields returns, for each trigger of an object, its fields that KEDA does not know.
func unknownFields(o *manifest.Object) ([][]string, error) {
	written, err := manifest.Decode[rawTriggers](o)
	if err != nil {
		return nil, err
	}
	unknown := make([][]string, len(written.Spec.Triggers))
	for i, fields := range written.Spec.Triggers {
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			if !variableName.MatchString(name) {
				name = "(hidden)" // a mistake in the YAML can turn a URL, and its password, into a key
			}
			if !slices.Contains(triggerFields, name) {
				unknown[i] = append(unknown[i], name)
			}
		}
	}
	return unknown, nil
}

func (t *queueTrigger) isExternal() bool { return t.Type == "external" || t.Type == "external-push" }

func (e *exam) reportInvalid(t *queueTrigger, problem, consequence, fix string) {
	e.add(Finding{ID: invalidTrigger, Severity: Error, Problem: t.label + ": " + problem + ".", Consequence: consequence, Fix: fix})
}

// checkShape reports false if the YAML is so malformed that further checks would mislead.
func (e *exam) checkShape(t *queueTrigger) bool {
	const indent = "Indent the trigger's keys further than metadata:. Level with it, KEDA takes only "
	switch {
	case len(t.unknownFields) > 0:
		e.reportInvalid(t, "it has "+prose.And(t.unknownFields)+" outside metadata",
			"Kubernetes refuses the object, or drops those fields.", indent+prose.And(triggerFields)+".")
		return false
	case len(t.metadata) == 0:
		e.reportInvalid(t, "its metadata is empty", givesNoValue, indent+prose.And(triggerFields)+".")
		return false
	}
	wellFormed := true
	for _, key := range slices.Sorted(maps.Keys(t.RawMetadata)) {
		raw := t.RawMetadata[key]
		isString := raw[0] == '"' || string(raw) == "null"
		switch {
		case isString, !t.ours, !variableName.MatchString(key):
		case raw[0] == '[', raw[0] == '{':
			e.reportInvalid(t, key+" is not a string", refusedWhole, "Write it as one string, with commas between the items of a list.")
			wellFormed = false
		default:
			e.reportInvalid(t, key+" is not a string", refusedWhole, "Put the value in quotes.")
		}
	}
	return wellFormed
}

// checkValid reports what busyhold or KEDA would refuse. shown holds the values
// that the manifests give for FromEnv keys.
func (e *exam) checkValid(t *queueTrigger, shown map[string]string) {
	fix := "Correct that key; docs/trigger.md describes them all."
	if t.invalid == nil && len(shown) > 0 {
		t.settings, t.invalid = convert.ParseUnresolved(t.source, t.metadata, shown)
		fix = "Correct that key, or the value that the manifests give its variable."
	}
	removed := trigger.Removed(t.metadata)
	for _, setting := range removed {
		e.add(Finding{
			ID: removedSetting, Severity: Error,
			Problem:     t.label + ": " + setting.Error() + ".",
			Consequence: "From release 0.2 on, busyhold refuses the trigger. " + t.effect(givesNoValue),
			Fix:         "Take " + setting.Key + " out before you upgrade. The earlier release works without it too.",
		})
	}
	if t.invalid != nil && len(removed) == 0 && !t.failsOnlyAsABoolean() {
		e.reportInvalid(t, t.invalid.Error(), t.effect(givesNoValue), fix)
	}
	address := t.value("scalerAddress")
	if problem := addressProblem(address); problem != "" {
		e.reportInvalid(t, "scalerAddress "+problem, givesNoValue, "Set it to busyhold's Service, such as "+convert.UsualAddress+".")
	}
	// These are only warnings: both can be right if the chart did not install busyhold.
	suspect := func(problem, fix string) {
		e.add(Finding{ID: suspectAddress, Severity: Warning, Problem: t.label + ": " + problem + ".", Consequence: givesNoValue, Fix: fix})
	}
	if strings.HasSuffix(address, ":8080") {
		suspect("scalerAddress has busyhold's usual HTTP port, 8080, and KEDA speaks gRPC", "Use its gRPC port, as in "+convert.UsualAddress+".")
	}
	if slices.ContainsFunc(t.settings.Connection.Hosts(), isLoopback) {
		suspect("the broker's address is localhost or a loopback IP, which in a cluster is busyhold's own pod",
			"Name the broker's Service, or a host that busyhold's pod can reach.")
	}
	if !t.isExternal() {
		e.reportInvalid(t, fmt.Sprintf("its type is %q", t.Type), givesNoValue, "Use type: external-push, or external in a ScaledJob.")
	}
	if t.Type == "external-push" && e.isJob() {
		e.reportInvalid(t, "a ScaledJob cannot use external-push", givesNoValue, "Use type: external.")
	}
}

// failsOnlyAsABoolean is true if the fault is in a word that YAML has turned into true or false, such as off.
func (t *queueTrigger) failsOnlyAsABoolean() bool {
	fault, ok := errors.AsType[*trigger.Error](t.invalid)
	return ok && slices.Contains([]string{"true", "false"}, string(t.RawMetadata[fault.Key]))
}

func isLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return host == "localhost" || ip.IsLoopback() || ip.IsUnspecified()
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
