package setup

import (
	"errors"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/busyhold/busyhold/internal/cli/yamledit"
	"github.com/busyhold/busyhold/internal/kube/keda"
	"github.com/busyhold/busyhold/internal/podspec"
	"github.com/busyhold/busyhold/internal/trigger"
)

const (
	// usualCooldown covers the delay with which any broker reports a job.
	usualCooldown = 15 * time.Second
	// defaultWindow is the HPA's own for scaling in, in seconds.
	defaultWindow = 300
	hpaSyncPeriod = 15
)

// rereadScaling brings p.scaling up to the changes so far.
func (p *plan) rereadScaling() error {
	p.scaling = &keda.Object{}
	if err := yaml.Unmarshal([]byte(p.scaledOut.String()), p.scaling); err != nil {
		return err
	}
	if p.scaling.Spec.MinReplicaCount > p.scaling.MaxReplicas() {
		return errors.New("minReplicaCount would be above maxReplicaCount; give both --min-replicas and --max-replicas")
	}
	return nil
}

func (p *plan) writeLimits() {
	spec, wasFixed := p.scaledOut.At("spec"), p.hadFixedReplicas()
	if wasFixed && p.opts.MinReplicas == nil {
		fewest := 0
		if slices.ContainsFunc(p.pod.Workers(""), func(w podspec.Worker) bool { return w.Celery.RunsBeat }) {
			fewest = 1 // or nothing would schedule the tasks
		}
		spec.Set("minReplicaCount", fewest)
		p.note("Its fewest replicas are now %d. A worker that schedules jobs itself, as with sidekiq-cron or celery --beat, needs --min-replicas 1.", fewest)
	}
	if wasFixed && p.opts.MaxReplicas == nil {
		p.note("Its most replicas are the %s that it had. Allow more with --max-replicas.", spec.Get("maxReplicaCount").Text())
	}
	if p.opts.MinReplicas != nil {
		spec.Set("minReplicaCount", *p.opts.MinReplicas, "maxReplicaCount", "triggers")
	}
	if p.opts.MaxReplicas != nil {
		spec.Set("maxReplicaCount", *p.opts.MaxReplicas, "triggers")
	}
}

// hadFixedReplicas is true of a workload with no autoscaler, and of the trial that init writes for one.
func (p *plan) hadFixedReplicas() bool {
	onlyObserved := !slices.ContainsFunc(p.scaling.Spec.Triggers, func(t keda.Trigger) bool { return !isObserver(t) })
	tookOverHPA := p.scaledOut.Has("metadata", "annotations", transferHPA)
	return onlyObserved && !tookOverHPA && p.scaledOut.Get("spec", "minReplicaCount").Text() == p.scaledOut.Get("spec", "maxReplicaCount").Text()
}

// writeBehavior fills in what the user has left open, and keeps their limits on the size of a step.
func (p *plan) writeBehavior() {
	old := ptr.Deref(p.scaling.Spec.Advanced.HPA.Behavior, keda.Behavior{})
	spec := p.scaledOut.At("spec")
	if !spec.Has("advanced") {
		spec.Set("advanced", yamledit.Map{}, "triggers")
	}
	behavior := spec.At("advanced", "horizontalPodAutoscalerConfig", "behavior")

	// With maxWait the answer is already the pods that are needed, so the HPA should follow it at once.
	if p.limitsWaits() && len(old.ScaleUp.Policies) == 0 {
		step := yamledit.With("type", autoscalingv2.PodsScalingPolicy).With("value", p.scaling.MaxReplicas()).With("periodSeconds", hpaSyncPeriod)
		behavior.At("scaleUp").Set("policies", []yamledit.Map{step})
	}
	if window := ptr.Deref(old.ScaleUp.WindowSeconds, 0); p.limitsWaits() && window > 0 {
		behavior.At("scaleUp").Set("stabilizationWindowSeconds", 0)
		p.note("scaleUp's stabilization window of %d s is now 0, since it would add to every wait.", window)
	}

	onlyOurs := p.hasOnlyOurTriggers()
	switch window := old.ScaleDown.WindowSeconds; {
	case window == nil && onlyOurs:
		behavior.At("scaleDown").Set("stabilizationWindowSeconds", 0)
	case window == nil:
		behavior.At("scaleDown").Set("stabilizationWindowSeconds", defaultWindow)
	case *window > 0 && onlyOurs && p.scaledOut.changed():
		p.note("Your scaleDown window of %d s stays. No job needs it now, and 0 would save pods.", *window)
	}
}

func (p *plan) hasOnlyOurTriggers() bool {
	return !slices.ContainsFunc(p.scaling.Spec.Triggers, func(t keda.Trigger) bool { return !isOurs(t) })
}

func (p *plan) writeCooldown() {
	var delay time.Duration
	for _, t := range p.triggers {
		delay = max(delay, trigger.Lookup(t.Source).ReportDelay)
	}
	isChosen := p.scaling.Spec.CooldownPeriod != nil
	// Another trigger's jobs may have nothing but KEDA's default to protect them.
	mustStay := isChosen || !p.hasOnlyOurTriggers()
	if !p.scaling.CanSleep() || mustStay && p.scaling.Cooldown() >= delay {
		return
	}
	p.scaledOut.At("spec").Set("cooldownPeriod", int(max(usualCooldown, delay).Seconds()), "advanced", "triggers")
	if isChosen {
		p.note("cooldownPeriod is raised, since the broker can report a running job %s late.", delay)
	}
}

// writeFallback leaves only a fallback that can neither remove a busy pod nor wake the workload.
func (p *plan) writeFallback() {
	switch fallback, spec := p.scaling.Spec.Fallback, p.scaledOut.At("spec"); {
	case fallback == nil:
	case p.scaling.IdleReplicas() == 0:
		spec.Get("triggers").Items()[0].AddComments(spec.Delete("fallback"))
		p.note("fallback is removed, since in an outage it can wake a sleeping workload or remove busy pods. The replicas then stay as they are.")
	case fallback.Behavior != "currentReplicas" && fallback.Behavior != "currentReplicasIfHigher":
		spec.At("fallback").Set("behavior", "currentReplicasIfHigher")
		p.note("fallback is now currentReplicasIfHigher, so that an outage removes no busy pod.")
	}
}
