package setup

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/busyhold/busyhold/internal/cli/convert"
	"github.com/busyhold/busyhold/internal/cli/yamledit"
	"github.com/busyhold/busyhold/internal/kube/keda"
	"github.com/busyhold/busyhold/internal/trigger"
)

// startTrial adds an observing trigger, and changes nothing else that it can avoid.
func (p *plan) startTrial() error {
	specs := p.scaling.Spec.Triggers
	switch {
	case slices.ContainsFunc(specs, func(t keda.Trigger) bool { return isOurs(t) && !isObserver(t) }):
		return errors.New("busyhold scales it already, so there is nothing to try; leave out --observe-only")
	case len(specs) > 0 && p.scaling.CanSleep() && !slices.ContainsFunc(specs, canWake):
		return errors.New("beside only cpu and memory triggers, an observer would let KEDA scale it to zero; set minReplicaCount to 1 or more, with no idleReplicaCount")
	}
	p.writeTriggers()
	p.writeVariables()
	if slices.ContainsFunc(specs, canWake) {
		p.note("While busyhold itself is down, KEDA scales this workload neither out nor in, even on its present triggers.")
	}
	if len(specs) > 0 && p.scaling.CanSleep() {
		p.note("If busyhold itself is down for longer than cooldownPeriod, KEDA can scale this workload to zero; see docs/moving-over.md.")
	}
	p.note("This is a trial: busyhold only watches. See its findings with busyhold report, and switch over by running init without --observe-only.")
	return nil
}

func canWake(t keda.Trigger) bool { return t.Type != "cpu" && t.Type != "memory" && !isObserver(t) }

// writeTriggers puts each new trigger in the place of the first that it replaces, or else last.
func (p *plan) writeTriggers() {
	spec := p.scaledOut.At("spec")
	if !spec.Has("triggers") {
		spec.Set("triggers", []yamledit.Node{})
	}
	items := spec.Get("triggers").Items()
	var needless []yamledit.Node
	for _, t := range p.triggers {
		item := yamledit.New(t.YAML("external-push")).Node
		if t.Existing != nil {
			item = items[*t.Existing]
			p.update(item, t)
		}
		replaces := t.Replaces
		if p.opts.Observe {
			replaces = nil
		}
		for _, i := range replaces {
			item.AddComments(items[i].Comments())
			needless = append(needless, items[i])
		}
		switch {
		case t.Existing != nil:
		case len(replaces) > 0:
			items[replaces[0]] = item
		default:
			items = append(items, item)
		}
	}
	spec.Get("triggers").SetItems(slices.DeleteFunc(items, func(item yamledit.Node) bool { return slices.Contains(needless, item) }))
	p.writeEnvContainer()
}

// update changes only those keys of a busyhold trigger that differ.
func (p *plan) update(item yamledit.Node, t *convert.Trigger) {
	old := p.scaling.Spec.Triggers[*t.Existing]
	metadata, was := item.Get("metadata"), old.Metadata()
	for _, key := range metadata.Keys() {
		if _, kept := t.Keys[key]; !kept {
			item.AddComments(metadata.Delete(key))
		}
	}
	keys := t.SortedKeys()
	for i, key := range keys {
		if t.Keys[key] != was[key] {
			metadata.Set(key, t.Keys[key], keys[i+1:]...)
		}
	}
	if t.Name != old.Name {
		item.Set("name", t.Name, "metadata")
	}
	if old.MetricType == "Value" || old.UseCachedMetrics {
		item.AddComments(item.Delete("metricType", "useCachedMetrics"))
		p.note("metricType: Value and useCachedMetrics distort or delay busyhold's answer, so the trigger has neither now.")
	}
}

func (p *plan) writeEnvContainer() {
	container := p.pod.EnvContainer().Name
	if container == p.pod.Spec.Containers[0].Name {
		return
	}
	for _, t := range p.triggers {
		if slices.ContainsFunc(t.SortedKeys(), func(key string) bool { return strings.HasSuffix(key, trigger.EnvSuffix) }) {
			p.scaledOut.At("spec", "scaleTargetRef").Set("envSourceContainerName", container)
		}
	}
}

func (p *plan) longestJob() (longest time.Duration) {
	for _, t := range p.triggers {
		longest = max(longest, t.Settings.LongestJob)
	}
	return longest
}

func (p *plan) limitsWaits() bool {
	return slices.ContainsFunc(p.triggers, func(t *convert.Trigger) bool { return t.Settings.MaxWait.IsSet() })
}

func (p *plan) noteMissingTimes() {
	if p.longestJob() == 0 {
		p.note("Without --longest-job, busy pods are kept from scale-in, but a deploy can still interrupt their jobs.")
	}
	if !p.limitsWaits() {
		p.note("Without --max-wait, every waiting job asks for a slot at once.")
	}
}
