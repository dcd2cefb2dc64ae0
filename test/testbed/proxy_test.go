package testbed

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"
)

// A fault test over a proxy that spoiled nothing would pass.
func TestProxySpoilsConnectionsThatAreOpenAlready(t *testing.T) {
	t.Parallel()
	proxy := StartProxy(t, StartRedis(t).Addr)
	ping := func(conn net.Conn, patience time.Duration, want error) {
		t.Helper()
		must(t, conn.SetDeadline(time.Now().Add(patience)))
		_, err := io.WriteString(conn, "PING\r\n")
		must(t, err)
		if _, err := io.ReadFull(conn, make([]byte, len("+PONG\r\n"))); !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
	connect := func() net.Conn {
		conn, err := net.Dial("tcp", proxy.Addr)
		must(t, err)
		closeAtEnd(t, conn)
		ping(conn, Patience, nil)
		return conn
	}
	const delay = 100 * time.Millisecond

	conn := connect()
	proxy.Delay(delay)
	start := time.Now()
	ping(conn, Patience, nil)
	if took := time.Since(start); took < 2*delay {
		t.Errorf("a round trip took %v, want %v or more", took, 2*delay)
	}
	proxy.Delay(0)
	proxy.Reset()
	ping(conn, Patience, syscall.ECONNRESET)

	conn = connect()
	proxy.BlackHole(true)
	ping(conn, delay, os.ErrDeadlineExceeded)
	proxy.BlackHole(false)
	connect()
	ping(conn, delay, os.ErrDeadlineExceeded)

	must(t, conn.Close())
	Eventually(t, Patience, "one connection of three to be open", func() error {
		if open, ever := proxy.Connections(); open != 1 || ever != 3 {
			return fmt.Errorf("%d of %d are", open, ever)
		}
		return nil
	})
}
