package engine

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/busyhold/busyhold/internal/budget"
	"github.com/busyhold/busyhold/scalers"
)

func TestOldVersionsOfATriggerMakeRoomForNewOnes(t *testing.T) {
	withBrokers(t, func(t *testing.T, e *Engine, _, _ *stubBroker) {
		for i := range 2 * maxPerWorkload {
			r := requestTo("a", "worker")
			r.Metadata["queues"] = strconv.Itoa(i)
			mustAsk(t, e, r)
		}
		if n := len(e.Report(Filter{}).Triggers); n != maxPerWorkload {
			t.Errorf("%d triggers are kept", n)
		}
	})
}

func TestTriggersPastTheLimitAreRefused(t *testing.T) {
	withBrokers(t, func(t *testing.T, e *Engine, _, _ *stubBroker) {
		for i := range budget.MaxTriggers {
			if _, err := e.track(requestTo("a", strconv.Itoa(i))); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := e.Ask(t.Context(), requestTo("a", "one-more")); !errors.Is(err, budget.ErrLimit) {
			t.Errorf("got %v", err)
		}
		mustAsk(t, e, requestTo("a", "0"))
	})
}

func TestMetadataPastTheLimitIsRefusedUntilSomeIsForgotten(t *testing.T) {
	withBrokers(t, func(t *testing.T, e *Engine, _, _ *stubBroker) {
		junk := map[string]string{"": strings.Repeat("x", budget.MaxMetadataBytes/4)}
		for i := range 5 {
			if _, err := e.Ask(t.Context(), Request{Name: strconv.Itoa(i), Metadata: junk}); errors.Is(err, budget.ErrLimit) != (i == 4) {
				t.Errorf("request %d: %v", i, err)
			}
		}
		advance(2 * time.Minute)
		mustAsk(t, e, requestTo("a", "worker"))
	})
}

// admitted asks about new triggers until one is refused, and returns how many were not.
func admitted(t *testing.T, e *Engine, request func(i string) Request) int {
	t.Helper()
	for i := range budget.MaxTriggers {
		_, err := e.Ask(t.Context(), request(strconv.Itoa(i)))
		if errors.Is(err, budget.ErrLimit) && strings.Contains(err.Error(), "memory limit") {
			return i
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	t.Fatal("nothing was refused")
	return 0
}

func TestWhatWouldNotFitInMemoryIsRefusedUntilSomeIsForgotten(t *testing.T) {
	var names []string
	for i := range 1000 {
		names = append(names, strconv.Itoa(i))
	}
	for what, tc := range map[string]struct {
		set         func(metadata map[string]string, i string)
		least, most int
	}{
		"triggers": {func(map[string]string, string) {}, 1000, 2500},
		"brokers":  {func(m map[string]string, i string) { m["keyPrefix"] = i }, 100, 300},
		"metadata": {func(m map[string]string, _ string) { m["metricName"] = strings.Repeat("x", 16<<10) }, 200, 500},
		"queues":   {func(m map[string]string, _ string) { m["queues"] = strings.Join(names, ",") }, 10, 100},
		"patterns": {func(m map[string]string, _ string) { m["queuePattern"] = `q\pL{900}` }, 100, 300},
	} {
		t.Run(what, func(t *testing.T) {
			withMemoryLimit(t, 64<<20, func(t *testing.T, e *Engine, _, _ *stubBroker) {
				request := func(i string) Request {
					r := requestTo("a", i)
					tc.set(r.Metadata, i)
					return r
				}
				n := admitted(t, e, request)
				if n < tc.least || n > tc.most {
					t.Errorf("%d fit, want %d to %d", n, tc.least, tc.most)
				}
				mustAsk(t, e, request("0"))
				advance(70 * time.Second)
				if again := admitted(t, e, request); again != n {
					t.Errorf("%d fit at first, and %d once those were forgotten", n, again)
				}
			})
		})
	}
}

func TestOneWorkloadCannotUseUpTheMemoryOfTheOthers(t *testing.T) {
	withMemoryLimit(t, 64<<20, func(t *testing.T, e *Engine, _, _ *stubBroker) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		const streams = 2000 // more than the whole budget holds
		ended := make(chan error, streams)
		mustAsk(t, e, requestTo("a", "greedy"))
		for range streams {
			go func() { ended <- e.Stream(ctx, nil, requestTo("a", "greedy"), func() error { return nil }) }()
		}
		synctest.Wait()
		if len(ended) == 0 {
			t.Fatal("no stream was refused")
		}
		if err := <-ended; !errors.Is(err, budget.ErrLimit) || !strings.Contains(err.Error(), "one workload") {
			t.Errorf("got %v", err)
		}
		if n := admitted(t, e, func(i string) Request { return requestTo("a", i) }); n < 950 {
			t.Errorf("only %d other workloads fit", n)
		}
	})
}

func TestLargeReadingsLeaveRoomForFewerTriggers(t *testing.T) {
	withMemoryLimit(t, 64<<20, func(t *testing.T, e *Engine, a, _ *stubBroker) {
		request := func(i string) Request { return requestTo("a", i) }
		a.snapshot.Queues = make([]scalers.Queue, 2000)
		n := admitted(t, e, request)
		if n < 10 || n > 100 {
			t.Errorf("%d triggers fit, with 2,000 queues each", n)
		}
		a.setWaiting(0)
		advance(time.Second)
		if n := admitted(t, e, request); n < 1000 {
			t.Errorf("%d triggers fit once the queues are gone", n)
		}
	})
}

func TestATriggerIsChargedOnlyForItsOwnWorkersOfARoster(t *testing.T) {
	e, broker := twoShards(t, time.Second)
	workers := []*scalers.Worker{{ID: "a", Host: "a"}, {ID: "b", Host: "b"}}
	for i := range 2000 {
		workers = append(workers, &scalers.Worker{ID: strconv.Itoa(i), Host: "other-" + strconv.Itoa(i)})
	}
	broker.change(func() {
		broker.snapshot.Workers, broker.snapshot.Brokerwide = nil, &scalers.Brokerwide{Roster: scalers.Roster{}.Rebuilt(workers)}
	})
	askShards(t, e, "one", "two")

	trigger, err := e.track(Request{Namespace: "shop", Name: "jobs", Metadata: map[string]string{"source": "sidekiq", "urlFromEnv": "redis://two"}})
	if err != nil {
		t.Fatal(err)
	}
	trigger.workload.mu.Lock()
	defer trigger.workload.mu.Unlock()
	if rows := trigger.observed.Rows; rows != 3 {
		t.Errorf("it is charged for %d rows, want one queue and two workers", rows)
	}
}

func TestALargeRosterTakesRoomUntilItsBrokerIsForgotten(t *testing.T) {
	withMemoryLimit(t, 64<<20, func(t *testing.T, e *Engine, a, _ *stubBroker) {
		onB := func(i string) Request { return requestTo("b", i) }
		alone := admitted(t, e, onB)
		advance(70 * time.Second)

		a.snapshot.Brokerwide = &scalers.Brokerwide{Roster: scalers.Roster{}.Rebuilt(slices.Repeat([]*scalers.Worker{{}}, 5000))}
		mustAsk(t, e, requestTo("a", "celery"))
		if n := admitted(t, e, onB); n > alone*2/3 {
			t.Errorf("%d triggers fit beside 5,000 workers, and %d alone", n, alone)
		}
		advance(70 * time.Second)
		if n := admitted(t, e, onB); n != alone {
			t.Errorf("%d triggers fit afterwards, and %d before", n, alone)
		}
	})
}

func TestTenThousandTriggersWithStreamsFitIn400MiB(t *testing.T) {
	b := budget.New(400 << 20)
	for i := range 10_000 {
		usage := budget.Usage{Triggers: 1, Streams: 1, NamedQueues: 1, Rows: 1, MetadataBytes: 120, OtherBytes: 120}
		if _, err := b.Reserve(strconv.Itoa(i), usage); err != nil {
			t.Fatalf("trigger %d: %v", i, err)
		}
	}
}
