package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/busyhold/busyhold/internal/jobsystem"
	"github.com/busyhold/busyhold/internal/trigger"
)

const usualAddress = "busyhold.keda:9090"

// isRate is true of a rabbitmq trigger that scales on something that busyhold does not measure.
func (t *queueTrigger) isRate() bool {
	return !t.ours && t.source == jobsystem.RabbitMQ && !slices.Contains([]string{"", "QueueLength"}, t.value("mode"))
}

func (e *exam) suggestTrigger(ctx context.Context, t *queueTrigger) {
	besideOurs := e.anyTrigger(func(other *queueTrigger) bool { return other.ours && other.source == t.source })
	if besideOurs && t.isRate() {
		return
	}
	c := conversion{from: t, keys: map[string]string{}, oldKeys: maps.Clone(t.metadata), newVariables: map[string]string{}}
	parameters, err := e.authParameters(ctx, t)
	if err != nil {
		e.skip("what "+t.label+" takes from its authenticationRef", err)
	}
	for _, p := range parameters {
		c.takeParameter(p, e.variableFor(p))
	}
	c.convert()
	if e.isJob() {
		// Without access to Kubernetes busyhold cannot know that this is a ScaledJob.
		// Asking for enough pods to keep the busy ones would start Jobs with no work.
		c.keys["scaleIn"] = string(trigger.LeastBusy)
	}

	f := Finding{
		ID: kedaTrigger, Severity: Warning,
		Problem:     fmt.Sprintf("%s is KEDA's own %s trigger.", t.label, t.Type),
		Consequence: "It does not know which pods are busy, so scale-in removes workers in the middle of their jobs.",
		Fix:         "Replace it with the trigger below.",
		Snippet:     c.yaml(e.isJob()),
	}
	switch {
	case besideOurs:
		f.Severity, f.Consequence = Note, "The busyhold trigger beside it keeps busy pods, but this one can still ask for more."
		f.Fix = "Remove it if that one covers its queues, or else replace it with the trigger below."
	case t.isRate():
		f.Fix = "Keep it for the rate, and add the trigger below."
	case e.isJob():
		f.Severity, f.Consequence = Note, "Its count comes late or leaves out running work, so KEDA can start too few Jobs."
	}
	if _, err := parseUnresolved(t.source, c.keys, nil); err != nil {
		c.advice = append(c.advice, fmt.Sprintf("One key still needs your hand: %v.", err))
	}
	f.Fix = strings.Join(append([]string{f.Fix}, c.advice...), " ")
	e.add(f)
}

// variableFor returns the worker's variable that holds the same as a parameter, if there is one.
func (e *exam) variableFor(p authParameter) string {
	if p.isVariable {
		return p.Name
	}
	if e.pod == nil {
		return ""
	}
	return e.pod.VariableFromSecret(p.Name, p.Key)
}
