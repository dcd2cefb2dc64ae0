package engine

import (
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/policy"
	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/scalers"
)

const (
	// A reason has to last this long to be worth an event, and one that keeps
	// changing gets a few events at once and then one now and then.
	eventAfter, eventEvery, eventBurst = 2 * time.Second, 30 * time.Second, 10

	// warnEvery is within the hour for which Kubernetes keeps an event.
	warnEvery = 30 * time.Minute

	sampleEvery, maxSamples = 5 * time.Second, 60

	unavailable = "Unavailable"
)

// A decisionLog holds a trigger's recent decisions, for events and for explain.
type decisionLog struct {
	// current is the latest reason, and announced that of the last event.
	current, announced outcome
	since              time.Time // when current began
	events             *rate.Limiter

	// warnedAt holds when each kind of warning was last an event.
	warnedAt map[scalers.ProblemKind]time.Time

	samples []status.Sample // oldest first; only the changes
}

type outcome struct{ reason, fallback string }

func newDecisionLog() decisionLog {
	// Having no work is not news after a start.
	return decisionLog{announced: outcome{reason: string(policy.NoWork)}, events: rate.NewLimiter(rate.Every(eventEvery), eventBurst)}
}

// update takes in the trigger's last answer, and returns an event if one is due.
func (s *decisionLog) update(t *tracked, now time.Time) (kube.Event, bool) {
	if isStarting(t.err) {
		return kube.Event{}, false
	}
	d := t.answer
	next := outcome{reason: t.reason()}
	s.record(status.Sample{Backlog: d.Waiting + d.Due, Running: d.Running, WantedReplicas: d.Replicas, Unavailable: t.err != nil}, now)
	if d.Reason == policy.Holding {
		next.fallback = d.Fallback
	}
	if next != s.current {
		s.current, s.since = next, now
	}

	isNews := s.current != s.announced && now.Sub(s.since) >= eventAfter
	if !isNews || !s.events.AllowN(now, 1) {
		return kube.Event{}, false
	}
	s.announced = s.current
	event := kube.Event{Reason: next.reason, Message: t.summary(), Warning: t.err != nil}
	if next.fallback != "" {
		event.Message += " Idle pods stay too: " + next.fallback + "."
	}
	return event, true
}

// newWarning returns an event for a warning that has not had one lately.
func (s *decisionLog) newWarning(t *tracked, now time.Time) (kube.Event, bool) {
	for _, w := range t.answer.Problems {
		if now.Sub(s.warnedAt[w.Kind]) < warnEvery {
			continue
		}
		if s.warnedAt == nil {
			s.warnedAt = map[scalers.ProblemKind]time.Time{}
		}
		s.warnedAt[w.Kind] = now
		return kube.Event{Reason: string(w.Kind), Message: w.Message, Warning: true}, true
	}
	return kube.Event{}, false
}

func (s *decisionLog) record(next status.Sample, now time.Time) {
	if n := len(s.samples); n > 0 {
		next.At = s.samples[n-1].At
		if next == s.samples[n-1] || now.Sub(next.At) < sampleEvery {
			return
		}
	}
	if len(s.samples) == maxSamples {
		s.samples = slices.Delete(s.samples, 0, 1)
	}
	next.At = now.Truncate(time.Second)
	s.samples = append(s.samples, next)
}

func (t *tracked) reason() string {
	if t.err != nil {
		return unavailable
	}
	return string(t.answer.Reason)
}

func (t *tracked) summary() string {
	name := status.WorkloadName(t.workload.namespace, t.workload.name)
	switch {
	case t.observes && t.err != nil:
		return name + " is only observed, and busyhold cannot tell what it would ask for: " + t.err.Error()
	case t.observes:
		return name + " is only observed, and busyhold would ask for " + t.answer.ReplicasAndCause()
	case t.err != nil:
		return name + " keeps the replicas that it has: " + t.err.Error()
	}
	return name + " " + t.answer.Summary()
}
