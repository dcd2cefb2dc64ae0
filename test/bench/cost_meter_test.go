//go:build bench

// Package bench measures the built binary beside KEDA's own scalers. It reports
// figures, and fails only if what it measured was not doing its job.
package bench

import (
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/busyhold/busyhold/test/testbed"
)

// The default is a whole number of KEDA's polls, Sidekiq's heartbeats and RabbitMQ's statistics.
var costWindow = flag.Duration("cost.window", 30*time.Second, "how long each cost is measured for")

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// counters only ever grow.
type counters struct{ scalerCPU, brokerCPU, roundTrips float64 }

// perSecond returns how fast the counters grow during the window.
func perSecond(window time.Duration, read func() counters) counters {
	before, start := read(), time.Now()
	time.Sleep(window)
	after, took := read(), time.Since(start).Seconds()
	return counters{
		scalerCPU:  (after.scalerCPU - before.scalerCPU) / took,
		brokerCPU:  (after.brokerCPU - before.brokerCPU) / took,
		roundTrips: (after.roundTrips - before.roundTrips) / took,
	}
}

// above takes out what the broker does when nobody polls it.
func (c counters) above(idle counters) counters {
	return counters{c.scalerCPU, c.brokerCPU - idle.brokerCPU, c.roundTrips - idle.roundTrips}
}

// cpuSeconds reads the clock that clock_getcpuclockid(3) names, which is finer than /proc's ticks.
func cpuSeconds(tb testing.TB, p *testbed.Process) float64 {
	tb.Helper()
	var used unix.Timespec
	must(tb, unix.ClockGettime(int32(^p.PID()<<3|2), &used))
	return time.Duration(used.Nano()).Seconds()
}

// stolenSeconds is the eighth of the times in /proc/stat, which are in hundredths of a second.
func stolenSeconds(tb testing.TB) float64 {
	tb.Helper()
	stat, err := os.ReadFile("/proc/stat")
	must(tb, err)
	ticks, err := strconv.ParseFloat(strings.Fields(string(stat))[8], 64)
	must(tb, err)
	return ticks / 100
}

// peakMiB is the most resident memory that the process has ever had, its mapped code included.
func peakMiB(tb testing.TB, p *testbed.Process) float64 { return statusMiB(tb, p, "VmHWM:") }

func statusMiB(tb testing.TB, p *testbed.Process, label string) float64 {
	tb.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	must(tb, err)
	return numberAfter(tb, label, string(status)) / 1024
}

// numberAfter returns the number on the line that starts with label.
func numberAfter(tb testing.TB, label, text string) float64 {
	tb.Helper()
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(label) + `\s*([0-9][0-9.e+]*)`).FindStringSubmatch(text)
	if match == nil {
		tb.Fatalf("no line starts with %q", label)
	}
	n, err := strconv.ParseFloat(match[1], 64)
	must(tb, err)
	return n
}

// timings collects durations from many goroutines.
type timings struct {
	mu  sync.Mutex
	all []time.Duration
}

func (t *timings) add(d time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.all = append(t.all, d)
}

// take returns what has been collected, in order, and starts afresh.
func (t *timings) take() []time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := t.all
	t.all = nil
	slices.Sort(all)
	return all
}

func percentileMs(sorted []time.Duration, percent int) float64 {
	return 1000 * sorted[(len(sorted)*percent+99)/100-1].Seconds()
}

// timeEmptyCalls times health checks of a second busyhold, which has nothing else to do.
func timeEmptyCalls(t *testing.T, took *timings) (stop func()) {
	idle, calling := testbed.StartBusyhold(t), newCrowd(t)
	health := grpc_health_v1.NewHealthClient(idle.Conn)
	calling.every(37*time.Millisecond, 0, 1, func() {
		start := time.Now()
		_, err := health.Check(calling.ctx, &grpc_health_v1.HealthCheckRequest{})
		took.add(time.Since(start))
		calling.check(t, err)
	})
	return func() {
		calling.stop()
		must(t, idle.Stop())
	}
}

// countTrips returns an address that leads to target, and counts each time that
// a client speaks after the server has.
func countTrips(tb testing.TB, target string, trips *atomic.Int64) string {
	tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(tb, err)
	tb.Cleanup(func() { _ = listener.Close() })
	relay := func(client net.Conn) {
		defer client.Close()
		server, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		var asking atomic.Bool
		go func() {
			defer server.Close()
			_, _ = io.Copy(server, io.TeeReader(client, onWrite(func() {
				if !asking.Swap(true) {
					trips.Add(1)
				}
			})))
		}()
		_, _ = io.Copy(client, io.TeeReader(server, onWrite(func() { asking.Store(false) })))
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client)
		}
	}()
	return listener.Addr().String()
}

type onWrite func()

func (f onWrite) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}
