package engine

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/busyhold/busyhold/internal/guard"
	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/policy"
	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/internal/trigger"
)

const (
	// A reason has to last this long to be worth an event, and one that keeps
	// changing gets a few events at once and then one now and then.
	eventAfter, eventEvery, eventBurst = 2 * time.Second, 30 * time.Second, 10

	sampleEvery, maxSamples = 5 * time.Second, 60

	unavailable = "Unavailable"
)

// A story is what a trigger has been through, kept only to be told.
type story struct {
	current, told chapter
	since         time.Time // when current began
	events        *rate.Limiter

	holdingSince time.Time
	samples      []sample // oldest first; only the changes
}

type chapter struct{ reason, fallback string }

// A sample is small, since each of thousands of triggers has dozens.
type sample struct {
	at                       int64 // Unix seconds
	backlog, running, wanted int
	unavailable              bool
}

func newStory() story {
	// Having no work is not news after a start.
	return story{told: chapter{reason: string(policy.NoWork)}, events: rate.NewLimiter(rate.Every(eventEvery), eventBurst)}
}

// update takes in the trigger's last evaluation, and returns an event if one is due.
func (s *story) update(t *tracked, now time.Time) (guard.Event, bool) {
	if t.starting() {
		return guard.Event{}, false
	}
	d := t.decision
	next := chapter{reason: t.reason()}
	if t.err == nil {
		s.followHolding(d, now)
	}
	s.record(sample{backlog: d.Waiting + d.Due, running: d.Running, wanted: d.Replicas, unavailable: t.err != nil}, now)
	if d.Reason == policy.Holding {
		next.fallback = d.Fallback
	}
	if next != s.current {
		s.current, s.since = next, now
	}

	if s.current == s.told || now.Sub(s.since) < eventAfter || !s.events.AllowN(now, 1) {
		return guard.Event{}, false
	}
	s.told = s.current
	event := guard.Event{Reason: next.reason, Message: t.summary(), Warning: t.err != nil}
	if next.fallback != "" {
		event.Message += " Idle pods stay too: " + next.fallback + "."
	}
	return event, true
}

// followHolding is not told of an outage, through which the pods stay held.
func (s *story) followHolding(d policy.Decision, now time.Time) {
	// With no pods to see, Keep is all of them whenever the mode is hold.
	spare := d.Reason == policy.Holding || d.Reason == policy.BusyPods || d.Reason == policy.AwaitingReports
	all := d.Mode == trigger.Hold || !slices.ContainsFunc(d.Pods, func(v policy.Verdict) bool { return !v.Kept && !v.Pod.Terminating })
	switch {
	case !spare || !all || d.Keep < 2:
		s.holdingSince = time.Time{}
	case s.holdingSince.IsZero():
		s.holdingSince = now
	}
}

func (s *story) record(next sample, now time.Time) {
	if n := len(s.samples); n > 0 {
		next.at = s.samples[n-1].at
		if next == s.samples[n-1] || now.Sub(time.Unix(next.at, 0)) < sampleEvery {
			return
		}
	}
	if len(s.samples) == maxSamples {
		s.samples = slices.Delete(s.samples, 0, 1)
	}
	next.at = now.Unix()
	s.samples = append(s.samples, next)
}

// starting reports whether the broker or Kubernetes has yet to give its first answer.
func (t *tracked) starting() bool {
	return errors.Is(t.err, errUnread) || errors.Is(t.err, kube.ErrPending)
}

func (t *tracked) reason() string {
	if t.err != nil {
		return unavailable
	}
	return string(t.decision.Reason)
}

func (t *tracked) summary() string {
	name := status.WorkloadName(t.workload.namespace, t.workload.name)
	if t.err != nil {
		return name + " keeps the replicas that it has: " + t.err.Error()
	}
	return name + " " + t.decision.Summary()
}
