//go:build bench

// Package bench measures the built binary beside KEDA's own scalers. It reports
// figures, and fails only if what it measured was not doing its job.
package bench

import (
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/busyhold/busyhold/test/testbed"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// perSecond returns how fast a counter grows during the window.
func perSecond(window time.Duration, read func() float64) float64 {
	before, start := read(), time.Now()
	time.Sleep(window)
	return (read() - before) / time.Since(start).Seconds()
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
func peakMiB(tb testing.TB, p *testbed.Process) float64 {
	tb.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	must(tb, err)
	return numberAfter(tb, "VmHWM:", string(status)) / 1024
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
