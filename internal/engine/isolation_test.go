package engine

import (
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

func TestBugInASourceFailsItsBrokerAloneAndTheSourceIsReplaced(t *testing.T) {
	for name, tc := range map[string]struct {
		read func() []scalers.Reading
		want string
	}{
		"panic":              {func() []scalers.Reading { return make([]scalers.Reading, 1)[:len(t.Name())] }, "out of range"},
		"panic with secrets": {func() []scalers.Reading { panic("hunter2") }, "a panic of type string"},
		"too few readings":   {func() []scalers.Reading { return nil }, "0 answers to 1 queries"},
		"too many readings":  {func() []scalers.Reading { return make([]scalers.Reading, 2) }, "2 answers to 1 queries"},
		"ignored deadline":   {func() []scalers.Reading { time.Sleep(20 * time.Second); return nil }, "did not stop"},
	} {
		t.Run(name, func(t *testing.T) {
			withBrokers(t, func(t *testing.T, e *Engine, a, b *stubBroker) {
				a.misbehave, a.panicsOnClose = tc.read, true
				b.setWaiting(3)
				if _, err := e.Ask(t.Context(), requestTo("a", "broken")); err == nil || !strings.Contains(err.Error(), tc.want) {
					t.Errorf("got %v, want %q", err, tc.want)
				}
				if got := mustAsk(t, e, requestTo("b", "sound")); got.Value != 3 {
					t.Errorf("the other broker's trigger got %+v", got)
				}

				a.change(func() { a.misbehave = nil })
				advance(30 * time.Second)
				mustAsk(t, e, requestTo("a", "broken"))
				a.change(func() {
					if a.opened < 2 || a.conns != 1 {
						t.Errorf("%d sources were opened and %d still are, want a new one alone", a.opened, a.conns)
					}
				})
			})
		})
	}
}

func TestSourcesThatNeverReturnDoNotPileUpOrBlockTheStop(t *testing.T) {
	withBrokers(t, func(t *testing.T, e *Engine, a, _ *stubBroker) {
		never := make(chan struct{})
		defer close(never)
		a.misbehave = func() []scalers.Reading { <-never; return nil }
		for range 20 {
			if _, err := e.Ask(t.Context(), requestTo("a", "worker")); err == nil {
				t.Fatal("an answer without a reading")
			}
			advance(30 * time.Second)
		}
		if _, conns := a.counts(); conns > 3 {
			t.Errorf("%d sources are open", conns)
		}
		e.Close()
	})
}

func TestImpossibleCountIsAnErrorAndCancelsNoJobs(t *testing.T) {
	withBrokers(t, func(t *testing.T, e *Engine, a, _ *stubBroker) {
		for _, counts := range [][2]int{{5, -5}, {1 << 62, 1 << 62}} {
			a.change(func() { a.reading.Queues = []scalers.Queue{{Waiting: counts[0]}, {Waiting: counts[1]}} })
			advance(time.Second)
			if got, err := e.Ask(t.Context(), requestTo("a", "worker")); err == nil {
				t.Errorf("counts of %v gave %+v", counts, got)
			}
		}
	})
}

func TestPanicWhileDecidingFailsOneWorkloadForAMoment(t *testing.T) {
	withBrokers(t, func(t *testing.T, e *Engine, a, _ *stubBroker) {
		a.setWaiting(3)
		broken := requestTo("a", "broken")
		mustAsk(t, e, broken)
		corrupt := func() {
			advance(0) // so that no decision is under way
			state, _ := e.track(broken)
			state.workload.mu.Lock()
			defer state.workload.mu.Unlock()
			state.log.events = nil
			state.log.announced.reason = "another"
			state.log.since = time.Time{}
		}

		corrupt()
		if _, err := e.Ask(t.Context(), broken); err == nil || !strings.Contains(err.Error(), "a bug in busyhold") {
			t.Errorf("got %v", err)
		}
		corrupt()
		advance(time.Second) // this time, the poller meets the panic
		for _, r := range []Request{requestTo("a", "sound"), broken} {
			if got := mustAsk(t, e, r); got.Value != 3 {
				t.Errorf("%s got %+v", r.Name, got)
			}
		}
	})
}

// This runs on the real clock, since a fake one stands still while a goroutine waits for a lock.
func TestWorkloadThatIsSlowToDecideHoldsUpNoOther(t *testing.T) {
	broker := &stubBroker{}
	e := New(Options{
		PollInterval: 10 * time.Millisecond, ForgetAfter: time.Second, Log: slog.New(slog.DiscardHandler),
		Open: func(trigger.Connection) (scalers.Source, error) { return broker, nil },
	})
	defer e.Close()
	slow, err := e.track(requestTo("a", "slow"))
	if err != nil {
		t.Fatal(err)
	}
	var waiting sync.WaitGroup
	defer waiting.Wait()
	slow.workload.mu.Lock()
	defer slow.workload.mu.Unlock()
	waiting.Go(func() { _, _ = e.Ask(t.Context(), requestTo("a", "slow")) })
	waiting.Go(func() { _ = slices.Collect(e.Histories(Filter{})) })

	other := Filter{Name: "other"}
	broker.setWaiting(3)
	waitUntil(t, "another workload on its broker sees new jobs", func() bool {
		_, err := e.track(requestTo("a", other.Name)) // which does not decide
		return err == nil && slices.ContainsFunc(e.Report(other).Triggers, func(t status.Trigger) bool { return t.Waiting == 3 })
	})
	waitUntil(t, "that one is forgotten", func() bool { return len(e.Report(other).Triggers) == 0 })
}
