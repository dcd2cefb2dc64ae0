package testbed

import (
	"io"
	"net"
	"sync/atomic"
	"testing"
)

// A Switch passes each connection to the server that it pointed to when that
// connection was made, as a Kubernetes Service does.
type Switch struct {
	Addr   string
	target atomic.Pointer[string]
}

// StartSwitch listens on a free port, and points to the server at target.
func StartSwitch(tb testing.TB, target string) *Switch {
	tb.Helper()
	listener, err := net.Listen("tcp", Loopback(0))
	must(tb, err)
	closeAtEnd(tb, listener)
	s := &Switch{Addr: listener.Addr().String()}
	s.PointTo(target)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go s.relay(client)
		}
	}()
	return s
}

// PointTo changes the server for new connections, and leaves the open ones alone.
func (s *Switch) PointTo(target string) { s.target.Store(&target) }

func (s *Switch) relay(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", *s.target.Load())
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}
