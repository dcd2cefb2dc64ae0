package testbed

import (
	"testing"
	"time"
)

// Patience is how long to wait for something that should be prompt. It is
// generous, because only a failing test waits it out.
const Patience = time.Minute

const pollEvery = 200 * time.Millisecond

// Eventually polls check until it returns nil, and ends the test with its last
// error if that takes longer than limit.
func Eventually(tb testing.TB, limit time.Duration, what string, check func() error) {
	tb.Helper()
	for deadline := time.Now().Add(limit); ; time.Sleep(pollEvery) {
		late := time.Now().After(deadline)
		err := check()
		if err == nil {
			return
		}
		if late {
			tb.Fatalf("waited %v for %s: %v", limit, what, err)
		}
	}
}

// Throughout polls check for the whole period, and ends the test at its first error.
func Throughout(tb testing.TB, period time.Duration, what string, check func() error) {
	tb.Helper()
	for start := time.Now(); ; time.Sleep(pollEvery) {
		elapsed := time.Since(start)
		if err := check(); err != nil {
			tb.Fatalf("wanted %s for %v, but after %v: %v", what, period, elapsed.Round(time.Millisecond), err)
		}
		if elapsed >= period {
			return
		}
	}
}
