package doctor

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/busyhold/busyhold/internal/kube/marks"
	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/internal/status/prose"
	"github.com/busyhold/busyhold/internal/trigger"
)

// forceActivationSince is the first KEDA that knows the annotation.
var forceActivationSince = version.MajorMinor(2, 18)

const coverNamespace = "Install the chart with keepAwake: true, and with an rbac.scope that covers this namespace."

// isHiddenFromScaler reports whether KEDA asks about the object, but busyhold does not
// find it in Kubernetes. It does not look for one that is paused.
func (e *exam) isHiddenFromScaler(report status.Report) bool {
	return !e.Paused() && slices.ContainsFunc(report.Triggers, func(t status.Trigger) bool {
		return e.owns(t) && t.Unmatched && t.NoKeepAwake != ""
	})
}

func (e *exam) checkProtection(label string, s triggerStatus) {
	if s.NoKeepAwake != "" {
		e.notKeptAwake(trigger.Redact(s.NoKeepAwake), coverNamespace)
	}
	for _, w := range s.Warnings {
		f := Finding{ID: requestRefused, Severity: Warning, Problem: trigger.Redact(w.Message), Consequence: "While that lasts, running jobs are less well protected."}
		switch w.Reason {
		case status.BrokerRefuses:
			f.Problem, f.Fix = label+": "+f.Problem, "Remove the cause. busyhold keeps trying, and needs no restart."
		case status.WriteFailed:
			// Every trigger of the workload reports this one, so name none and it is listed once.
			f.Fix = "Let busyhold patch scaledobjects.keda.sh and pods, as the chart does, and see that no webhook refuses the patch."
		default:
			continue
		}
		e.add(f)
	}
}

func (e *exam) checkForceActivation() {
	if marks.AwakeOf(e.Annotations).Foreign && !e.Says("force-activation") {
		e.notKeptAwake("its "+marks.ForceActivation+" annotation is set to false, and busyhold never changes your value", "Remove the annotation.")
	}
}

// checkKEDAVersion reads the version with which KEDA labels its HPAs. If the
// ScaledObject has that label too, KEDA copies it, and the version is unknown.
func (e *exam) checkKEDAVersion(hpa *autoscaler) {
	const label = "app.kubernetes.io/version"
	_, overwritten := e.Labels[label]
	v, err := version.ParseGeneric(hpa.Labels[label])
	if err == nil && !overwritten && v.LessThan(forceActivationSince) {
		e.notKeptAwake(fmt.Sprintf("KEDA %s ignores %s", v, marks.ForceActivation), fmt.Sprintf("Upgrade KEDA to %s or later.", forceActivationSince))
	}
}

func (e *exam) notKeptAwake(cause, fix string) {
	if !e.CanSleep() || !e.usesBusyhold() {
		return
	}
	e.add(Finding{
		ID: noKeepAwake, Severity: Warning,
		Problem:     "The workload is not kept awake through an outage: " + prose.Sentence(cause),
		Consequence: "An outage of the broker or of busyhold that outlasts cooldownPeriod can scale it to zero under running jobs.",
		Fix:         fix + " Until then, set a cooldownPeriod longer than any outage.",
	})
}
