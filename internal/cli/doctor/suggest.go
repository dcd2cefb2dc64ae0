package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/busyhold/busyhold/internal/cli/convert"
	"github.com/busyhold/busyhold/internal/cli/yamledit"
	"github.com/busyhold/busyhold/internal/status/prose"
)

func (e *exam) workload() convert.Workload {
	return convert.Workload{Scope: e.scope(), Triggers: e.Spec.Triggers, Pod: e.pod}
}

// suggestTriggers makes one finding for all of KEDA's triggers on a broker.
func (e *exam) suggestTriggers(ctx context.Context) {
	if e.anyTrigger(func(t *queueTrigger) bool { return !t.ours && t.invalid != nil }) {
		return // what a malformed trigger means cannot be known
	}
	for _, next := range convert.Convert(ctx, e.workload(), convert.Options{HideSecrets: true}) {
		besideOurs := e.anyTrigger(func(t *queueTrigger) bool { return t.scales() && t.source == next.Source })
		onlyRates := len(next.Replaces) == 0
		if len(next.From) == 0 || onlyRates && besideOurs {
			continue
		}
		f := Finding{
			ID: kedaTrigger, Severity: Warning,
			Problem:     e.nameKEDAs(next.From),
			Consequence: "KEDA does not know which pods are busy, so scale-in removes workers in the middle of their jobs.",
		}
		switch {
		case e.isTrial():
			f.Severity, f.Fix = Note, "When the trial is over, switch to busyhold with `busyhold init`."
		case next.Existing != nil:
			f.Fix = fmt.Sprintf("Leave the queues to triggers[%d]. `busyhold init` prints that change.", *next.Existing)
		case len(next.Obstacles) > 0:
			f.Fix = "Convert with `busyhold init`, once this is settled: " + strings.Join(next.Obstacles, " ")
		default:
			f.Fix, f.Snippet = e.spellOut(next)
		}
		switch {
		case f.Severity == Note:
		case besideOurs:
			f.Severity, f.Consequence = Note, "The busyhold trigger keeps busy pods, but KEDA's can still ask for more."
		case e.isJob():
			f.Severity, f.Consequence = Note, "KEDA's count comes late or leaves out running work, so it can start too few Jobs."
		}
		e.add(f)
	}
}

func (e *exam) nameKEDAs(indexes []int) string {
	var labels []string
	for _, i := range indexes {
		labels = append(labels, fmt.Sprintf("triggers[%d]", i))
	}
	if len(labels) > 1 {
		return prose.Some(labels) + " are KEDA's own triggers, on one broker."
	}
	return fmt.Sprintf("%s is KEDA's own %s trigger.", labels[0], e.Spec.Triggers[indexes[0]].Type)
}

func (e *exam) spellOut(t *convert.Trigger) (fix, snippet string) {
	triggerType, advice := "external-push", []string{"Use the trigger below instead. `busyhold init` prints the whole change."}
	if e.isJob() {
		triggerType, advice = "external", []string{"Use the trigger below instead."}
	}
	if len(t.Replaces) == 0 {
		advice = []string{"Add the trigger below."}
	}
	for _, v := range t.Variables {
		advice = append(advice, fmt.Sprintf("Give the worker a variable %s, set to %s.", v.Name, v.Holds))
	}
	return strings.Join(slices.Concat(advice, t.Notes), " "), yamledit.New([]yamledit.Map{t.YAML(triggerType)}).String()
}
