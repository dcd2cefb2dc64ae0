package doctor

import (
	"fmt"
	"slices"
	"time"

	"github.com/busyhold/busyhold/internal/podspec"
	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/internal/status/prose"
	"github.com/busyhold/busyhold/internal/trigger"
)

const hpaSyncPeriod = 15 * time.Second

// checkLongestJob looks at everything that can cut short a job of that length.
func (e *exam) checkLongestJob(t *queueTrigger) {
	longest := t.settings.LongestJob
	if longest == 0 {
		return
	}
	problem := fmt.Sprintf("%s: longestJob is %s", t.label, prose.Span(longest))
	if e.pod != nil {
		for _, w := range e.pod.Workers(t.source) {
			e.judge(t, w, problem)
		}
	}
	if longest > podspec.AutoscalerGrace && t.settings.ProtectNodes == trigger.PinNever && !e.isJob() {
		e.add(Finding{
			ID: unprotectedNode, Severity: Warning,
			Problem:     problem + ", and nothing keeps a busy pod's node.",
			Consequence: "When cluster-autoscaler removes a node, it cuts the grace period to 10 minutes by default.",
			Fix:         `Remove protectNodes: "false". busyhold then keeps a node only while a long job runs on it.`,
		})
	}
}

// judge says what the scaler will make of the worker.
func (e *exam) judge(t *queueTrigger, w podspec.Worker, problem string) {
	switch verdict, fix := w.Judge(t.settings.LongestJob); {
	case verdict == podspec.CutsShort:
		e.add(Finding{
			ID: shortGracePeriod, Severity: Warning,
			Problem:     fmt.Sprintf("%s, and container %s is not known to give a job that long to finish.", problem, w.Name),
			Consequence: "A deploy or an eviction can interrupt jobs, and under steady traffic the workload does not scale in.",
			Fix:         "To cover it, " + fix + ".",
		})
	case verdict == podspec.Unproven && t.settings.ScaleIn == trigger.Auto && !e.isJob():
		e.add(Finding{
			ID: unprovenStop, Severity: Note, trigger: t.label,
			Problem:     fmt.Sprintf("%s, and the spec of container %s does not show that it finishes its jobs on SIGTERM.", problem, w.Name),
			Consequence: "Busy pods stay until one has been seen to, as in a deploy. Until then steady traffic does not scale in.",
			Fix:         "So as not to wait for that, " + fix + ".",
		})
	}
}

// checkTrust adds what the scaler has seen of how the pods stop.
func (e *exam) checkTrust(t *queueTrigger, s triggerStatus) {
	if s.Trust.Basis != status.SeenToFinish && s.Trust.Basis != status.SeenToInterrupt {
		return
	}
	e.findings = slices.DeleteFunc(e.findings, func(f Finding) bool { return f.ID == unprovenStop && f.trigger == t.label })
	if s.Trust.Basis == status.SeenToInterrupt && t.scales() {
		e.add(Finding{
			ID: abruptStop, Severity: Warning,
			Problem:     t.label + ": a pod has interrupted a job, although its spec gave that longestJob to finish.",
			Consequence: "Busy pods stay, so steady traffic does not scale in. A deploy can still interrupt jobs.",
			Fix:         prose.Sentence(s.Trust.Fix),
		})
	}
}

// specCovers goes by the workload's template. The scaler knows only the last pod that ran, which may be older.
func (e *exam) specCovers(t *queueTrigger, job time.Duration) bool {
	fallsShort := func(w podspec.Worker) bool {
		verdict, _ := w.Judge(job)
		return verdict == podspec.CutsShort
	}
	return e.pod != nil && !slices.ContainsFunc(e.pod.Workers(t.source), fallsShort)
}

// checkJobsSeen holds the longest job that the scaler has seen against the time that the pods give one.
func (e *exam) checkJobsSeen(t *queueTrigger, s triggerStatus) {
	seen := s.LongestJobSeen.Max(s.OldestJob)
	finish := time.Duration(s.FinishSeconds) * time.Second
	isReported := slices.ContainsFunc(e.findings, func(f Finding) bool { return f.ID == shortGracePeriod })
	if finish == 0 || seen.AtLeast() <= finish || isReported || e.specCovers(t, seen.AtLeast()) {
		return
	}
	e.add(Finding{
		ID: shortGracePeriod, Severity: Warning,
		Problem:     fmt.Sprintf("A job has been seen to run for %s, and the pods give one only %s to finish.", seen, prose.Span(finish)),
		Consequence: "A deploy or an eviction interrupts such a job.",
		Fix:         "Run `busyhold init` with a --longest-job above that, which sets the grace period too.",
	})
}

// checkMaxWait looks at what KEDA and the HPA add to the time that a new pod takes.
func (e *exam) checkMaxWait(t *queueTrigger) {
	if !t.settings.MaxWait.IsSet() {
		return
	}
	limit := t.settings.MaxWait.Shortest()
	slow := func(severity Severity, problem, fix string) {
		e.add(Finding{
			ID: slowScaleOut, Severity: severity,
			Problem:     fmt.Sprintf("%s: maxWait allows %s, but %s.", t.label, prose.Span(limit), problem),
			Consequence: "Jobs can wait longer than that, although busyhold asks for their pods in time.",
			Fix:         fix,
		})
	}
	if e.isJob() {
		slow(Warning, "a ScaledJob starts a Job for each message and takes no account of it", "Remove maxWait.")
		return
	}
	if limit <= hpaSyncPeriod {
		slow(Warning, "the HPA looks only every 15s", "Keep enough pods with minReplicaCount, or allow a longer wait.")
	}
	if t.Type == "external" && e.scalesToZero() {
		slow(Warning, "type external wakes the workload only at KEDA's next poll", "Use type: external-push.")
	}
	behavior := e.Spec.Advanced.HPA.Behavior
	if behavior != nil && behavior.ScaleUp.Delays() {
		slow(Warning, "behavior.scaleUp has a stabilization window or is disabled", "Remove its stabilizationWindowSeconds and selectPolicy.")
	}
	// The default policies reach five pods in their first step.
	const firstStep = 5
	if e.MaxReplicas() > firstStep && (behavior == nil || !behavior.ScaleUp.AddsAtOnce(e.MaxReplicas()-1)) {
		slow(Note, "the HPA adds pods in steps", fmt.Sprintf("Set behavior.scaleUp.policies to [{type: Pods, value: %d, periodSeconds: 15}].", e.MaxReplicas()))
	}
}
