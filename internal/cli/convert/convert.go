// Package convert works out the busyhold triggers for a workload, from KEDA's
// triggers and from the worker's own settings. init writes them, and doctor suggests them.
package convert

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/busyhold/busyhold/internal/cli/manifest"
	"github.com/busyhold/busyhold/internal/kube/keda"
	"github.com/busyhold/busyhold/internal/trigger"
)

// UsualAddress is busyhold's Service when the chart is installed as the manual says.
const UsualAddress = "busyhold.keda:9090"

// A Workload is what there is to convert.
type Workload struct {
	Scope    manifest.Scope
	Triggers []keda.Trigger
	// Pod is nil if it could not be read.
	Pod *manifest.Pod
}

// Options are what the user has said. Each may be empty.
type Options struct {
	// These stand in for what the manifests do not show.
	Source         trigger.SystemName
	URLVariable    string
	SentinelMaster string
	Queues         []string
	JobsPerPod     string

	ScalerAddress, LongestJob, MaxWait string
	// Observe asks for a trial, which adds a variable only if none of the worker's will do.
	Observe bool
	// HideSecrets asks for a variable in place of a password that a trigger has written out.
	HideSecrets bool
}

type converter struct {
	Workload
	Options

	// variables are all that the worker has to be given.
	variables []Variable
}

// Convert returns one trigger for each broker, and any that busyhold has there already.
func Convert(ctx context.Context, w Workload, opts Options) []*Trigger {
	c := &converter{Workload: w, Options: opts}
	triggers := c.existingTriggers()
	for _, g := range c.groups(ctx) {
		t := c.successor(ctx, g, triggers)
		if t == nil {
			t = c.newTrigger(ctx, g)
			triggers = append(triggers, t)
		}
		c.takeOver(t, g)
	}
	if source := c.workersSource(); len(triggers) == 0 && source != "" {
		triggers = append(triggers, c.fromWorker(ctx, source))
	}
	for _, t := range triggers {
		c.addWorkersQueues(t, triggers)
		c.setJobsPerPod(t)
		c.applyOptions(t)
		c.noteUnusedOptions(t)
		t.validate()
	}
	return triggers
}

func (c *converter) existingTriggers() (triggers []*Trigger) {
	for i, spec := range c.Triggers {
		if !trigger.IsOurs(spec.Type, spec.Metadata()) {
			continue
		}
		t := &Trigger{Existing: &i, Name: spec.Name, Keys: spec.Metadata()}
		t.Source, _, _ = trigger.ParseTarget(t.Keys)
		if t.Source == trigger.RabbitMQ && c.workersSource() == trigger.Celery {
			t.switchToCelery()
		}
		triggers = append(triggers, t)
	}
	return triggers
}

// successor returns the busyhold trigger that already stands for a group, such as that of a trial.
func (c *converter) successor(ctx context.Context, g *group, triggers []*Trigger) *Trigger {
	for _, t := range triggers {
		if t.Existing == nil || len(t.From) > 0 || t.Source != g.source {
			continue
		}
		theirs := connectionOf(t.Keys)
		same, known := c.sameBroker(ctx, theirs, g.connection)
		// With the Secrets out of sight, a trial's trigger is known by its queues.
		isTrial := !known && trigger.Observes(t.Keys) && (t.learnsQueues() || len(t.lacks(g.queues)) == 0)
		if same || isTrial {
			return t
		}
	}
	return nil
}

func (c *converter) newTrigger(ctx context.Context, g *group) *Trigger {
	t := &Trigger{Source: g.source, Keys: map[string]string{"source": string(g.source)}, Notes: g.connection.notes}
	c.connect(ctx, t, g.connection)
	if g.activation > 0 {
		t.Keys["activationJobs"] = formatNumber(g.activation)
	}
	if g.jobsPerPod > 0 {
		t.oldJobsPerPod = formatNumber(g.jobsPerPod)
	}
	return t
}

func (c *converter) takeOver(t *Trigger, g *group) {
	t.From, t.Replaces = g.members, g.replaced
	if !t.learnsQueues() {
		t.addQueues(g.queues, g.patterns)
	}
	t.Notes = append(t.Notes, g.notes...)
	if len(g.replaced) > 0 && !c.Observe {
		t.Name = cmp.Or(t.Name, c.Triggers[g.replaced[0]].Name)
	}
}

func (c *converter) applyOptions(t *Trigger) {
	t.set("scalerAddress", cmp.Or(c.ScalerAddress, t.get("scalerAddress"), UsualAddress))
	if c.SentinelMaster != "" {
		t.set("sentinelMaster", c.SentinelMaster)
	}
	if c.LongestJob != "" {
		t.set("longestJob", c.LongestJob)
	}
	if c.MaxWait != "" {
		t.set("maxWait", c.MaxWait)
	}
	switch {
	case !c.Observe:
		t.set("observeOnly", "")
	case t.Existing == nil:
		t.set("observeOnly", "true")
	}
}

// noteUnusedOptions covers those that only a new trigger takes: pointing a working one elsewhere would strand its jobs.
func (c *converter) noteUnusedOptions(t *Trigger) {
	if t.Existing == nil {
		return
	}
	if c.Source != "" && c.Source != t.Source {
		t.note("--source is not applied, since busyhold's trigger has source: %s already. Edit the trigger to change that.", t.Source)
	}
	if c.URLVariable != "" && c.URLVariable != t.get("urlFromEnv") {
		t.note("--url-from-env is not applied, since busyhold's trigger has a broker already. Edit the trigger to change that.")
	}
}

func formatNumber(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

func label(index int) string { return fmt.Sprintf("triggers[%d]", index) }

func appendNew[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
