package engine

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/busyhold/busyhold/internal/guard"
	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/policy"
	"github.com/busyhold/busyhold/internal/trigger"
)

// A listener evaluates one trigger twice a second, and keeps its events.
type listener struct {
	*tracked
	now    time.Time
	events []guard.Event
}

func newListener() *listener {
	w := &workload{workloadKey: workloadKey{"shop", "worker"}}
	return &listener{tracked: &tracked{workload: w, story: newStory()}, now: time.Unix(1_800_000_000, 0)}
}

func (l *listener) hear(length time.Duration, d policy.Decision, err error) {
	// Only a decision that the policy has made can put itself into words.
	l.decision, l.err = policy.NewHistory(trigger.Settings{}).Decide(policy.Assessment{}, nil, policy.Target{}, l.now), err
	to := &l.decision
	to.Reason, to.Mode, to.Fallback, to.Pods = d.Reason, d.Mode, d.Fallback, d.Pods
	to.Keep, to.Replicas, to.Waiting, to.Due = d.Keep, d.Replicas, d.Waiting, d.Due
	for end := l.now.Add(length); l.now.Before(end); l.now = l.now.Add(time.Second / 2) {
		if event, due := l.story.update(l.tracked, l.now); due {
			l.events = append(l.events, event)
		}
	}
}

func (l *listener) wantReasons(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, event := range l.events {
		got = append(got, event.Reason)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got events %q, want %q", got, want)
	}
}

func because(reason policy.Reason) policy.Decision { return policy.Decision{Reason: reason} }

func TestEachLastingChangeOfReasonIsOneEvent(t *testing.T) {
	l := newListener()
	l.hear(time.Minute, because(policy.Demand), nil)
	l.hear(time.Minute, policy.Decision{}, errors.New("connection refused"))
	l.hear(time.Minute, policy.Decision{Reason: policy.Holding, Fallback: "a rollout is under way"}, nil)
	l.hear(time.Minute, policy.Decision{Reason: policy.Holding, Fallback: "a patch failed"}, nil)
	l.hear(time.Minute, because(policy.NoWork), nil)

	l.wantReasons(t, "Demand", "Unavailable", "Holding", "Holding", "NoWork")
	want := guard.Event{Reason: "Unavailable", Message: "shop/worker keeps the replicas that it has: connection refused", Warning: true}
	if l.events[1] != want || l.events[0].Warning || !strings.HasSuffix(l.events[2].Message, "Idle pods stay too: a rollout is under way.") {
		t.Errorf("got %+v", l.events)
	}
}

func TestNoEventWhileTheReasonStands(t *testing.T) {
	l := newListener()
	l.hear(time.Minute, policy.Decision{}, errUnread)
	l.hear(time.Minute, policy.Decision{}, kube.ErrPending)
	l.hear(time.Hour, because(policy.NoWork), nil)
	l.wantReasons(t)

	for n := range 100 {
		l.hear(time.Minute, policy.Decision{Reason: policy.Demand, Waiting: n, Replicas: n}, nil)
	}
	l.wantReasons(t, "Demand")
}

func TestFlappingIsNoEvent(t *testing.T) {
	l := newListener()
	for range 100 {
		l.hear(5*time.Second, because(policy.Demand), nil)
		l.hear(time.Second, because(policy.BusyPods), nil)
		l.hear(time.Second, policy.Decision{}, errors.New("timeout"))
	}
	l.wantReasons(t, "Demand")
}

func TestSlowFlappingIsRationedButTheLastWordIsTold(t *testing.T) {
	l := newListener()
	for range 600 {
		l.hear(3*time.Second, because(policy.Demand), nil)
		l.hear(3*time.Second, because(policy.BusyPods), nil)
	}
	if most := eventBurst + int(time.Hour/eventEvery); len(l.events) > most {
		t.Errorf("%d events in an hour, want at most %d", len(l.events), most)
	}
	l.hear(eventEvery+time.Second, because(policy.NoWork), nil)
	if last := l.events[len(l.events)-1]; last.Reason != "NoWork" {
		t.Errorf("the story ends on %+v", last)
	}
}

func TestHoldingLastsWhileEveryPodIsKeptBeyondDemand(t *testing.T) {
	kept, spare, leaving := policy.Verdict{Kept: true}, policy.Verdict{}, policy.Verdict{Pod: policy.Pod{Terminating: true}}
	idleFirst := func(reason policy.Reason, pods ...policy.Verdict) policy.Decision {
		return policy.Decision{Reason: reason, Mode: trigger.IdleFirst, Keep: 2, Pods: pods}
	}
	for name, c := range map[string]struct {
		next  policy.Decision
		err   error
		lasts bool
	}{
		"all are busy":       {next: idleFirst(policy.BusyPods, kept, kept, leaving), lasts: true},
		"all are in doubt":   {next: idleFirst(policy.AwaitingReports, kept, kept), lasts: true},
		"an outage":          {err: errors.New("timeout"), lasts: true},
		"one can go":         {next: idleFirst(policy.BusyPods, kept, kept, spare)},
		"demand needs them":  {next: idleFirst(policy.Demand, kept, kept)},
		"only one is left":   {next: policy.Decision{Reason: policy.Holding, Mode: trigger.Hold, Keep: 1}},
		"the work has ended": {next: because(policy.NoWork)},
	} {
		l := newListener()
		var want time.Time
		if c.lasts {
			want = l.now
		}
		l.hear(time.Minute, policy.Decision{Reason: policy.Holding, Mode: trigger.Hold, Keep: 2}, nil)
		l.hear(time.Minute, c.next, c.err)
		if got := l.report().HoldingSince; !got.Equal(want) {
			t.Errorf("%s: holding since %v, want %v", name, got, want)
		}
	}
}

func TestHistoryKeepsTheLatestChangesAndMarksOutages(t *testing.T) {
	l := newListener()
	for n := range 1000 {
		l.hear(time.Second, policy.Decision{Waiting: n, Due: 1}, nil)
	}
	l.hear(time.Hour, policy.Decision{Waiting: 7}, nil)
	l.hear(time.Hour, policy.Decision{}, errors.New("timeout"))

	samples := l.story.samples
	if len(samples) != maxSamples || samples[maxSamples-2].backlog != 7 || !samples[maxSamples-1].unavailable {
		t.Fatalf("got %+v", samples)
	}
	if step := samples[1].at - samples[0].at; step != 5 {
		t.Errorf("samples are %d s apart", step)
	}
}
