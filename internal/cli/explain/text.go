package explain

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/busyhold/busyhold/internal/cli/remote"
	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/internal/status/prose"
	"github.com/busyhold/busyhold/internal/trigger"
)

const pausedMessage = "KEDA is paused for it by an autoscaling.keda.sh/paused annotation."

func notReadyMessage(o remote.Object) string { return "KEDA says: " + prose.Sentence(o.NotReady) }

// WriteText writes the facts for a person to read.
func WriteText(w io.Writer, facts Facts, screen Screen) error {
	p := page{Screen: screen}
	p.facts(facts)
	_, err := io.WriteString(w, strings.Join(p.lines, "\n")+"\n")
	return err
}

// WriteJSON writes the facts in the form of /status, with any warnings added.
// With no indent, they take one line.
func WriteJSON(w io.Writer, facts Facts, indent string) error {
	return prose.WriteJSON(w, struct {
		status.Report
		Warnings []string `json:"warnings,omitempty"`
	}{facts.Report, facts.Warnings}, indent)
}

func (p *page) facts(f Facts) {
	for _, warning := range f.Warnings {
		p.paragraph(yellow, "Warning: "+warning)
		p.blankLine()
	}
	for triggers := range f.Report.Workloads() {
		object, _ := find(f.Objects, triggers[0].Name)
		for i, t := range triggers {
			p.blankLine()
			p.paragraph(bold, prose.Sentence(t.Summary))
			p.blankLine()
			if len(triggers) > 1 {
				p.field("Trigger", plain, fmt.Sprintf("triggers[%d], one of %d that busyhold answers; the highest wins", t.Index, len(triggers)))
			}
			if i == 0 {
				p.workload(triggers, object, f.Report.Now)
			}
			p.trigger(t, object, f.Report.Now)
		}
	}
}

func scales(t status.Trigger) bool { return !t.ObserveOnly }

// workload writes what is the same for all triggers of a workload.
func (p *page) workload(triggers []status.Trigger, o remote.Object, now time.Time) {
	first := triggers[0]
	failing := slices.ContainsFunc(triggers, func(t status.Trigger) bool { return scales(t) && t.Error != "" })
	switch {
	case o.Paused:
		p.field("Replicas", yellow, pausedMessage)
	case first.Replicas == nil:
	case !slices.ContainsFunc(triggers, scales):
		p.field("Replicas", plain, fmt.Sprintf("%d now. busyhold only observes, and has no say in that.", *first.Replicas))
	case failing:
		p.field("Replicas", plain, fmt.Sprintf("%d now. The HPA does not scale in while a trigger fails, unless KEDA's fallback is set.", *first.Replicas))
	default:
		text := fmt.Sprintf("%d now, %d wanted", *first.Replicas, wanted(triggers))
		if o.Name != "" {
			if why := (gap{o, triggers, now, *first.Replicas}).explain(); why != "" {
				text += ". " + why
			}
		}
		p.field("Replicas", plain, text)
	}
	if first.KeptAwake {
		p.field("Kept awake", plain, "by an annotation on the ScaledObject, so that no outage scales it to zero")
	}
	if o.NotReady != "" && !failing {
		p.field("Not ready", yellow, notReadyMessage(o))
	}
}

func (p *page) trigger(t status.Trigger, o remote.Object, now time.Time) {
	if lacksASetting := strings.Contains(t.Error, trigger.LostOnTheWay); lacksASetting && len(o.Authentications) > 0 {
		p.field("Hint", yellow, "If the missing setting is in "+prose.Some(o.Authentications)+", KEDA has kept it from busyhold. "+
			"Give it to the worker as a variable, and name that in urlFromEnv or passwordFromEnv.")
	}
	if t.Mode != "" {
		p.field("Scale-in", plain, mode(t))
	}
	saysTrust := t.ScaleIn == string(trigger.Auto) && len(t.Pods) > 0
	if saysTrust {
		p.field("Busy pods", plain, trust(t))
	}
	if t.Slots > 0 {
		p.field("Slots", plain, "a pod runs "+prose.Count(t.Slots, "job")+" at once")
	}
	switch {
	case t.QueuesUnknown:
		p.field("Queues", plain, "not known yet, so a job in any queue wakes one pod, whose worker then names them")
	case len(t.LearnedQueues) > 0:
		p.field("Queues", plain, prose.Some(t.LearnedQueues)+", by the workers' heartbeats")
	}
	activeWithoutJobs := t.Active && t.Waiting+t.Due+t.Running == 0
	if activeWithoutJobs && t.Doubt != "" {
		p.field("Active", plain, "with no job counted, since a pod "+mayBeBusy(t.Doubt, t.DoubtSince, now))
	}
	if t.OldestWaitSeconds >= 1 {
		p.field("Oldest wait", plain, prose.Span(time.Duration(t.OldestWaitSeconds)*time.Second))
	}
	if held := heldJobs(t.Queues); held > 0 {
		p.field("Held", plain, prose.Count(held, "job")+" that workers have prefetched, keep for later, or run and ack late. No new pod can take a held job.")
	}
	for _, w := range t.Warnings {
		if isSaid := saysTrust && w.Reason == status.GraceTooShort; !isSaid {
			p.field("Warning", yellow, w.Message)
		}
	}
	if t.Broker != "" {
		p.field("Reading", plain, fmt.Sprintf("%s, from %s at %s", readingAge(t, now), t.Source, t.Broker))
	}
	asked := prose.Span(now.Sub(t.AskedAt)) + " ago"
	if t.Replica != "" {
		asked += ", at replica " + t.Replica
	}
	p.field("KEDA asked", plain, asked)
	if p.showHistory {
		p.sparklines(t, now)
	}

	p.queues(t.Queues)
	if len(t.Pods) > 0 {
		p.pods(t, now)
	} else {
		p.workers(t)
	}
	p.longHold(t, o, now)
}

func heldJobs(queues []status.Queue) (held int) {
	for _, q := range queues {
		held += q.Held
	}
	return held
}

func readingAge(t status.Trigger, now time.Time) string {
	switch {
	case t.ReadAt.IsZero():
		return "not read yet"
	case t.Error != "":
		return "none usable, last tried " + age(t.ReadAt, now) + " ago"
	}
	return age(t.ReadAt, now) + " old"
}

func mode(t status.Trigger) string {
	switch {
	case t.Fallback != "":
		return fmt.Sprintf("%s instead of auto, because %s", t.Mode, t.Fallback)
	case t.Mode == string(trigger.Auto):
		return t.Mode + ": busy pods stay, and the others go first"
	case t.Mode == string(trigger.Hold):
		return t.Mode + ": every pod stays until no work is left"
	case t.Mode == string(trigger.LeastBusy) && t.ScaleIn == string(trigger.Auto) && t.Trust.Finishes():
		return t.Mode + ": the pods finish their jobs when told to stop, so any may go"
	case t.Mode == string(trigger.LeastBusy):
		return t.Mode + ": no pod is kept, so jobs rely on the grace period"
	}
	return t.Mode
}

// trust says whether busy pods may go, how that is known, and what would let them.
func trust(t status.Trigger) string {
	job := "a job of " + prose.Span(time.Duration(t.LongestJobSeconds)*time.Second)
	fix := " To let them go, " + t.Trust.Fix + "."
	switch t.Trust.Basis {
	case status.ShownBySpec:
		return "may go, since their spec shows that they finish " + job + " when told to stop."
	case status.SeenToFinish:
		return "may go, since their spec allows for " + job + ", and one was seen to finish its jobs when told to stop."
	case status.CutShortBySpec:
		return "stay, since by their spec a stop, as in a deploy, can interrupt " + job + "." + fix
	case status.Unproven:
		return "stay, since they are not known to finish their jobs when told to stop." + fix
	case status.SeenToInterrupt:
		return "stay, since one interrupted a job when it was told to stop." + fix
	default:
		return "stay. To let them go, set longestJob, with a grace period that covers it."
	}
}

func (p *page) longHold(t status.Trigger, o remote.Object, now time.Time) {
	needed, held := t.HeldLong(now, o.Min)
	if !held {
		return
	}
	p.blankLine()
	p.paragraph(yellow, fmt.Sprintf("All %d pods have been kept for %s, although %d would do. Under steady traffic any pod may just have taken a job, "+
		"so the workload scales in only if busy pods may go.", t.KeptPods, prose.Span(now.Sub(t.HoldingSince)), needed))
}
