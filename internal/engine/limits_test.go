package engine

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestOldVersionsOfATriggerMakeRoomForNewOnes(t *testing.T) {
	withBrokers(t, func(t *testing.T, e *Engine, _, _ *stubBroker) {
		for i := range maxPerWorkload + 10 {
			r := requestTo("a", "worker")
			r.Metadata["queues"] = strconv.Itoa(i)
			if _, err := e.track(r); err != nil {
				t.Fatal(err)
			}
		}
		if n := len(e.Report(Filter{}).Triggers); n != maxPerWorkload {
			t.Errorf("%d triggers are kept", n)
		}
	})
}

// admitted asks about new triggers until one is refused, and returns how many were not.
func admitted(t *testing.T, e *Engine, request func(i string) Request) int {
	t.Helper()
	for i := range maxTriggers {
		start := time.Now()
		_, err := e.Ask(t.Context(), request(strconv.Itoa(i)))
		if errors.Is(err, ErrLimit) && strings.Contains(err.Error(), "memory limit") && time.Since(start) == 0 {
			return i
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	t.Fatal("nothing was refused")
	return 0
}

func TestWhatIsPastALimitIsRefusedAtOnceUntilSomeIsForgotten(t *testing.T) {
	var names []string
	for i := range 1000 {
		names = append(names, strconv.Itoa(i))
	}
	for what, tc := range map[string]struct {
		set         func(metadata map[string]string, i string)
		least, most int
	}{
		"triggers": {func(map[string]string, string) {}, 250, 250},
		"brokers":  {func(m map[string]string, i string) { m["keyPrefix"] = i }, 62, 62},
		"metadata": {func(m map[string]string, _ string) { m["queues"] = "a," + strings.Repeat(" ", 32<<10) + "b" }, 50, 50},
		"queues":   {func(m map[string]string, _ string) { m["queues"] = strings.Join(names, ",") }, 4, 4},
		"patterns": {func(m map[string]string, _ string) { m["queuePattern"] = `q\pL{900}` }, 10, 50},
	} {
		t.Run(what, func(t *testing.T) {
			withMemoryLimit(t, 32<<20, func(t *testing.T, e *Engine, _, _ *stubBroker) {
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
				if left := len(e.matching(Filter{})); left > 0 {
					t.Errorf("%d workloads are not forgotten", left)
				}
				if again := admitted(t, e, request); again != n {
					t.Errorf("%d fit at first, and %d once those were forgotten", n, again)
				}
			})
		})
	}
}

func TestRefusedWorkloadLeavesNothingBehind(t *testing.T) {
	withMemoryLimit(t, 16<<20, func(t *testing.T, e *Engine, _, _ *stubBroker) {
		n := admitted(t, e, func(i string) Request { return requestTo("a", i) })
		if workloads := len(e.matching(Filter{})); workloads != n {
			t.Errorf("there are %d workloads for %d triggers", workloads, n)
		}
	})
}

func TestOneWorkloadCannotTakeTheRoomOfTheOthers(t *testing.T) {
	withMemoryLimit(t, 64<<20, func(t *testing.T, e *Engine, _, _ *stubBroker) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		const room, tries = 500, 600
		ended := make(chan error, 2*tries)
		stream := func(r Request) {
			go func() { ended <- e.Stream(ctx, nil, r, func() error { return nil }) }()
			synctest.Wait()
		}
		for range tries {
			stream(requestTo("a", "greedy"))
		}
		if refused := len(ended); refused != tries-maxPerWorkload || !errors.Is(<-ended, errTooManyStreams) {
			t.Errorf("%d of its %d streams were refused", refused, tries)
		}
		for i := range 20 {
			large := requestTo("a", "greedy")
			large.Metadata["queues"] = "a," + strings.Repeat(" ", 400<<10+i) + "b"
			mustAsk(t, e, large)
		}
		if n := admitted(t, e, func(i string) Request { return requestTo("a", i) }); n < room-maxPerWorkload {
			t.Errorf("only %d other workloads fit", n)
		}
	})
}

func TestStreamsPastTheLimitAreRefusedUntilOneEnds(t *testing.T) {
	withMemoryLimit(t, 16<<20, func(t *testing.T, e *Engine, _, _ *stubBroker) {
		const room = 125
		ended := make(chan error, room+2)
		stream := func() context.CancelFunc {
			ctx, cancel := context.WithCancel(t.Context())
			go func() { ended <- e.Stream(ctx, nil, requestTo("a", "worker"), func() error { return nil }) }()
			synctest.Wait()
			return cancel
		}
		endFirst := stream()
		for range room {
			stream()
		}
		if len(ended) != 1 || !errors.Is(<-ended, ErrLimit) {
			t.Fatal("the last stream alone should have been refused")
		}
		endFirst()
		<-ended
		if stream(); len(ended) > 0 {
			t.Errorf("with room again, a stream ended with %v", <-ended)
		}
	})
}
