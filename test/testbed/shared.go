package testbed

import (
	"context"
	"log"
	"os"
	"slices"
	"sync"
	"testing"
)

// suite holds what outlives single tests.
var suite struct {
	sync.Mutex
	running, failed bool
	cleanups        []func()
}

// Main is the TestMain of a package that uses [Shared] or [Vhost.StartWorker].
func Main(m *testing.M) {
	if order := os.Getenv(workerEnv); order != "" {
		log.Fatal(work(order))
	}
	suite.running = true
	code := m.Run()
	for _, cleanup := range slices.Backward(suite.cleanups) {
		cleanup()
	}
	if suite.failed {
		code = 1
	}
	os.Exit(code)
}

// Shared returns a function that calls start for the first test that asks, and
// gives later ones the same value. What start starts lasts until [Main] ends.
func Shared[T any](start func(testing.TB) T) func(testing.TB) T {
	var (
		once    sync.Once
		value   T
		first   string
		started bool
	)
	return func(tb testing.TB) T {
		tb.Helper()
		if !suite.running {
			tb.Fatal("testbed.Shared needs a TestMain that calls testbed.Main")
		}
		once.Do(func() {
			first = tb.Name()
			value = start(suiteTB{tb})
			started = true
		})
		if !started {
			tb.Fatalf("something shared did not start: see %s", first)
		}
		return value
	}
}

// suiteTB stretches a test's lifetime to the suite's. Fatal still ends the
// test inside, so it must not be used once start has returned.
type suiteTB struct{ testing.TB }

func (suiteTB) Context() context.Context { return context.Background() }

func (suiteTB) Logf(format string, args ...any) { log.Printf(format, args...) }

func (suiteTB) Errorf(format string, args ...any) {
	log.Printf(format, args...)
	suite.Lock()
	defer suite.Unlock()
	suite.failed = true
}

func (suiteTB) Cleanup(f func()) {
	suite.Lock()
	defer suite.Unlock()
	suite.cleanups = append(suite.cleanups, f)
}

func (s suiteTB) TempDir() string {
	dir, err := os.MkdirTemp("", "busyhold-test-")
	must(s, err)
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
