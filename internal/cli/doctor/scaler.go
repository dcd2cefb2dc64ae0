package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/internal/status/prose"
	"github.com/busyhold/busyhold/internal/trigger"
)

const (
	// usualConsumerTimeout is RabbitMQ's default. The management API does not tell the real one.
	usualConsumerTimeout = 30 * time.Minute

	raiseConsumerTimeout = "Raise consumer_timeout in rabbitmq.conf above your longest job, unless you have; doctor cannot read it."
	closesChannel        = "Past consumer_timeout (30 minutes by default) RabbitMQ closes the channel and requeues the message, so the job runs twice."
)

// A StatusFunc returns what the busyhold behind a scalerAddress knows. If some
// of its replicas cannot be reached, it returns the others' along with an error.
type StatusFunc func(ctx context.Context, scalerAddress string) (status.Report, error)

// cached asks each scaler once, so that one which hangs costs a single timeout.
func (fetch StatusFunc) cached() StatusFunc {
	answers := map[string]func() (status.Report, error){}
	return func(ctx context.Context, address string) (status.Report, error) {
		if answers[address] == nil {
			answers[address] = sync.OnceValues(func() (status.Report, error) { return fetch(ctx, address) })
		}
		return answers[address]()
	}
}

// A triggerStatus is a trigger as busyhold reports it, with the time of the report.
type triggerStatus struct {
	status.Trigger

	now time.Time
}

func (e *exam) checkScaler(ctx context.Context, fetch StatusFunc) {
	const purpose = "steady traffic, the workers' real concurrency, auto-ack and job ages"
	for _, t := range e.triggers {
		address := t.value("scalerAddress")
		if !t.ours || t.invalid != nil || address == "" {
			continue
		}
		report, err := fetch(ctx, address)
		s, found := e.statusOf(t, report)
		switch {
		case err != nil:
			e.skip(purpose, err)
		case !found && e.isHiddenFromScaler(report):
			e.notKeptAwake("busyhold cannot see the ScaledObject", coverNamespace)
			e.skip(purpose, errors.New("busyhold cannot see the ScaledObject"))
		case !found:
			e.skip(purpose, errors.New("KEDA has not asked busyhold about "+t.label+" lately"))
		}
		if !found {
			continue
		}
		if t.scales() {
			e.checkProtection(t.label, s)
		}
		if s.Error != "" {
			e.add(Finding{
				ID: triggerFailing, Severity: Error,
				Problem:     fmt.Sprintf("%s gets an error from busyhold: %s", t.label, prose.Sentence(trigger.Redact(s.Error))),
				Consequence: t.effect("While that lasts, the workload does not wake, scale in, or scale out on this trigger."),
				Fix:         "Check that the broker is up, and the trigger's address, credentials and queues.",
			})
			e.skip(purpose, errors.New(t.label+" is failing"))
			continue
		}
		e.checkWarnings(t, s)
		e.checkTrust(t, s)
		e.checkJobsSeen(t, s)
		e.checkNoWorker(t, s)
		e.checkConsumers(t.label, s)
		if t.scales() {
			e.checkSteadyTraffic(s)
			e.checkSlots(t.label, s)
		}
	}
}

// statusOf finds a trigger in a report. A busyhold without access to Kubernetes
// does not know its index, so that is compared only if two have the same source.
func (e *exam) statusOf(t *queueTrigger, report status.Report) (triggerStatus, bool) {
	ambiguous := e.anyTrigger(func(other *queueTrigger) bool { return other != t && other.ours && other.source == t.source })
	candidates := slices.DeleteFunc(slices.Clone(report.Triggers), func(seen status.Trigger) bool {
		sameTrigger := seen.Source == string(t.source) && (!ambiguous || seen.Index == t.index)
		return !e.owns(seen) || !sameTrigger || seen.Unmatched
	})
	if len(candidates) == 0 {
		return triggerStatus{}, false
	}
	return triggerStatus{slices.MaxFunc(candidates, func(a, b status.Trigger) int { return a.AskedAt.Compare(b.AskedAt) }), report.Now}, true
}

func (e *exam) owns(t status.Trigger) bool {
	return t.Namespace == e.object.Namespace && t.Name == e.Name
}

// checkWarnings passes on what only the running scaler can see. The manifests show a short grace period.
func (e *exam) checkWarnings(t *queueTrigger, s triggerStatus) {
	for _, w := range s.Warnings {
		f := Finding{Severity: Warning, Problem: t.label + ": " + w.Message, Fix: "busyhold explain shows the jobs and pods behind this."}
		switch w.Reason {
		case status.SuspectQueue:
			f.ID, f.Consequence, f.Fix = suspectQueue, t.effect("The workload does not follow its jobs."), "Correct the trigger's queues, or missingQueue."
		case status.BrokerRefuses, status.WriteFailed:
			continue // checkProtection has these, which last through a failure of the trigger
		case status.WorkerSilent, status.WorkersUntraced:
			f.ID, f.Consequence = silentWorker, t.effect("Pods that may be idle are kept.")
		case status.UnsafeStop:
			f.ID, f.Consequence = abruptStop, "A pod that is stopped can lose a job."
		default:
			if w.Reason == status.GraceTooShort || t.observes() {
				continue
			}
			f.ID, f.Consequence = targetMissed, "Jobs or pods stay for longer than the trigger allows for."
		}
		e.add(f)
	}
}

func (e *exam) checkSteadyTraffic(s triggerStatus) {
	needed, held := s.HeldLong(s.now, e.Spec.MinReplicaCount)
	if !held {
		return
	}
	fix := "Set longestJob, and give the pods a grace period that covers it."
	if s.Fallback != "" {
		fix = fmt.Sprintf("First let busyhold choose which pods go (%s). Then: %s", strings.TrimSuffix(s.Fallback, "."), fix)
	}
	e.add(Finding{
		ID: steadyTraffic, Severity: Warning,
		Problem: fmt.Sprintf("All %d pods have been kept for %s, although the work calls for %d.",
			s.KeptPods, prose.Span(s.now.Sub(s.HoldingSince)), needed),
		Consequence: "Under steady traffic any pod may just have taken a job, so the workload stays at its peak size.",
		Fix:         fix,
	})
}

func (e *exam) checkNoWorker(t *queueTrigger, s triggerStatus) {
	if s.Reason != status.NoWorker {
		return
	}
	e.add(Finding{
		ID: noWorker, Severity: Warning,
		Problem:     fmt.Sprintf("%s: a running pod has had no worker on %s for two minutes or more.", t.label, s.Broker),
		Consequence: t.effect("The pod may be busy on another broker, so busyhold keeps it, and the workload cannot scale to zero."),
		Fix: "If the workers have moved to another broker, KEDA may still send the old URL: edit the ScaledObject or restart keda-operator, so that it reads the variable again. " +
			"Otherwise see the pod's log for why its worker does not connect. protectUntil limits how long the pod is kept.",
	})
}

// checkSlots compares jobsPerPod with the jobs that a pod takes at once. It uses
// the median, so that one different pod during a rollout changes nothing.
func (e *exam) checkSlots(label string, s triggerStatus) {
	if e.anyTrigger(func(t *queueTrigger) bool { return t.label == label && !t.settings.JobsPerPodGiven }) {
		return // the scaler goes by the slots
	}
	var slots []int
	for _, pod := range s.Pods {
		slots = append(slots, pod.Slots)
	}
	if len(s.Pods) == 0 {
		byName := map[string]int{}
		for _, w := range s.Workers {
			byName[w.Name] += w.Slots
		}
		slots = slices.Collect(maps.Values(byName))
	}
	if slots = slices.DeleteFunc(slots, func(n int) bool { return n == 0 }); len(slots) == 0 {
		return
	}
	slices.Sort(slots)
	// What the workers report replaces what was read from their command line.
	e.findings = slices.DeleteFunc(e.findings, func(f Finding) bool { return f.ID == jobsPerPod && f.trigger == label })
	e.checkJobsPerPod(label, s.JobsPerPod, slots[len(slots)/2])
}

func (e *exam) checkConsumers(label string, s triggerStatus) {
	if s.Source != string(trigger.RabbitMQ) {
		return
	}
	var autoAcking int
	var oldest status.Age
	for _, w := range s.Workers {
		if w.AutoAck {
			autoAcking++
		}
		oldest = oldest.Max(w.OldestJob)
	}
	if autoAcking > 0 {
		e.add(Finding{
			ID: autoAck, Severity: Error,
			Problem:     fmt.Sprintf("%s: messages are consumed with auto-ack, on %s.", label, prose.Count(autoAcking, "connection")),
			Consequence: "RabbitMQ forgets a message on delivery. Running jobs cannot be seen, and are lost with their pod.",
			Fix:         "Consume with manual acknowledgement and a small prefetch, and acknowledge after the work.",
		})
	}
	if max(oldest.AtLeast(), oldest.AtMost()) >= usualConsumerTimeout*2/3 {
		e.findings = slices.DeleteFunc(e.findings, func(f Finding) bool { return f.ID == consumerTimeout && f.Severity == Note })
		e.add(Finding{
			ID: consumerTimeout, Severity: Warning,
			Problem:     fmt.Sprintf("%s: a consumer has held a message for %s.", label, oldest),
			Consequence: closesChannel,
			Fix:         raiseConsumerTimeout,
		})
	}
}

// checkExpectedJobLength is what manifests alone can say about consumer_timeout.
func (e *exam) checkExpectedJobLength(t *queueTrigger) {
	longest, setting := t.settings.ProtectUntil, "protectUntil"
	if e.pod != nil && e.pod.Workers("")[0].Grace > longest {
		longest, setting = e.pod.Workers("")[0].Grace, "the grace period"
	}
	if t.settings.LongestJob > 0 {
		longest, setting = t.settings.LongestJob, "longestJob"
	}
	if t.source == trigger.RabbitMQ && longest > usualConsumerTimeout {
		e.add(Finding{
			ID: consumerTimeout, Severity: Note,
			Problem:     fmt.Sprintf("%s: %s allows for jobs of %s.", t.label, setting, prose.Span(longest)),
			Consequence: closesChannel,
			Fix:         raiseConsumerTimeout,
		})
	}
}
