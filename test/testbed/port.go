package testbed

import (
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
	"testing"
)

// Below the ephemeral range, so that no outgoing connection takes the port of a
// server that is down for the moment.
const firstPort, lastPort = 10000, 30000

// Loopback returns the address of a port on 127.0.0.1.
func Loopback(port int) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
}

// FreePort returns a TCP port on loopback that is the test's until it ends.
func FreePort(tb testing.TB) int {
	tb.Helper()
	return FreePorts(tb, 1)
}

// FreePorts is [FreePort] for n ports in a row. It returns the first.
func FreePorts(tb testing.TB, n int) int {
	tb.Helper()
	for range 100 {
		first := firstPort + rand.IntN(lastPort-firstPort-n)
		free := 0
		for free < n && reserve(tb, first+free) {
			free++
		}
		if free == n {
			return first
		}
	}
	tb.Fatalf("found no %d free ports in a row", n)
	return 0
}

// reserve holds the UDP port of the same number, as a lock that other test
// processes see too.
func reserve(tb testing.TB, port int) bool {
	lock, err := net.ListenPacket("udp", Loopback(port))
	if err != nil {
		return false
	}
	closeAtEnd(tb, lock)
	// A child forked now would hold the listener until its exec, when the server may want the port.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	listener, err := net.Listen("tcp", Loopback(port))
	return err == nil && listener.Close() == nil
}

func closeAtEnd(tb testing.TB, c io.Closer) {
	tb.Cleanup(func() { _ = c.Close() })
}
