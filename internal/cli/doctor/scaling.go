package doctor

import (
	"cmp"
	"fmt"
	"time"

	"github.com/busyhold/busyhold/internal/trigger"
)

func (e *exam) checkBehavior() {
	if e.Spec.Advanced.HPA.Behavior != nil || e.MaxReplicas() <= max(1, e.Spec.MinReplicaCount) {
		return
	}
	e.add(Finding{
		ID: noBehavior, Severity: Warning,
		Problem: "The HPA has no behavior.",
		Consequence: fmt.Sprintf("Without one it keeps acting on its highest reading of the last 5 minutes, so a brief "+
			"backlog can take the workload to %d replicas after the queue has emptied.", e.MaxReplicas()),
		Fix: "Set any behavior under spec. This one only spells out the default:",
		Snippet: "advanced:\n  horizontalPodAutoscalerConfig:\n    behavior:\n" +
			"      scaleDown:\n        stabilizationWindowSeconds: 300\n",
	})
}

func (e *exam) checkFallback() {
	fallback := e.Spec.Fallback
	if fallback == nil {
		return
	}
	const remove = "Remove spec.fallback: without one, KEDA leaves the replicas as they are while the broker is down."
	behavior := cmp.Or(fallback.Behavior, "static")
	followsCurrent := behavior == "currentReplicas" || behavior == "currentReplicasIfHigher"
	asksForMax := behavior != "scalingModifiers" && fallback.Replicas >= e.MaxReplicas()
	keepsPods := followsCurrent || asksForMax
	fallsToZero := fallback.Replicas == 0 && e.scalesToZero()
	if !keepsPods || fallsToZero {
		e.add(Finding{
			ID: fallbackScalesDown, Severity: Error,
			Problem:     fmt.Sprintf("The fallback (%s, replicas: %d) can lower the replica count.", behavior, fallback.Replicas),
			Consequence: "When the broker or busyhold cannot be reached, pods are removed in the middle of their jobs.",
			Fix:         remove + " If you need one, use behavior: currentReplicasIfHigher with replicas above 0.",
		})
	}
	if e.scalesToZero() && fallback.Replicas > 0 {
		e.add(Finding{
			ID: fallbackWakes, Severity: Warning,
			Problem:     "The workload scales to zero, and has a fallback.",
			Consequence: "KEDA counts a trigger in fallback as active, so an outage of the broker wakes workers that have nothing to do.",
			Fix:         remove,
		})
	}
}

func (e *exam) checkModifiers() {
	if e.Spec.Advanced.ScalingModifiers.Formula == "" || !e.usesBusyhold() {
		return
	}
	e.add(Finding{
		ID: scalingModifiers, Severity: Error,
		Problem:     "advanced.scalingModifiers is set.",
		Consequence: "KEDA then ignores whether busyhold says that work is running, and the formula can undercut the count that keeps busy pods.",
		Fix:         "Remove scalingModifiers. The HPA already follows the highest of several triggers, and one busyhold trigger can add up several queues.",
	})
}

func (e *exam) checkCooldown() {
	if !e.scalesToZero() {
		return
	}
	var window time.Duration
	for _, t := range e.triggers {
		if !t.observes() {
			window = max(window, trigger.Lookup(t.source).ReportDelay)
		}
	}
	if e.Cooldown() >= window {
		return
	}
	e.add(Finding{
		ID: shortCooldown, Severity: Warning,
		Problem:     fmt.Sprintf("cooldownPeriod is %s, and the broker can report a running job %s late.", secs(e.Cooldown()), secs(window)),
		Consequence: "Going to zero removes every pod in one step, and nothing is left to absorb one reading that missed a job.",
		Fix:         "Set cooldownPeriod to 30 or more.",
	})
}
