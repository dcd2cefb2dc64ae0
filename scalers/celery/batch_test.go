package celery

import (
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

// A steadyConn always has size bytes to read.
type steadyConn struct {
	net.Conn
	size int
}

func (c steadyConn) Read(p []byte) (int, error) { return min(c.size, len(p)), nil }

func TestOnlyReadsThatFindLittleAreSpacedOut(t *testing.T) {
	const buffer, reads = 4096, 1 + unbatchedReads + 10
	for size, want := range map[int]time.Duration{300: 10 * batchEvery, buffer: 0} {
		synctest.Test(t, func(t *testing.T) {
			dial := func(context.Context, string, string) (net.Conn, error) { return steadyConn{size: size}, nil }
			conn, err := batching(dial)(t.Context(), "tcp", "broker")
			if err != nil {
				t.Fatal(err)
			}
			began := time.Now()
			for range reads {
				if n, err := conn.Read(make([]byte, buffer)); n != size || err != nil {
					t.Fatalf("read %d bytes: %v", n, err)
				}
			}
			if took := time.Since(began).Round(time.Millisecond); took != want {
				t.Errorf("%d reads of %d bytes took %s, want %s", reads, size, took, want)
			}
		})
	}
}
