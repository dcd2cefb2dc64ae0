package broker

import (
	"bytes"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"syscall"
)

// A greeting is how a server met the first bytes of a connection. It shows
// whether the two sides agree on TLS, which a client's own errors rarely do.
type greeting int

const (
	understood       greeting = iota
	unansweredTLS             // plain-text Redis waits for the end of a line that never comes
	hungUpOnPlain             // as Redis does on its TLS port
	answeredPlain             // we spoke TLS
	answeredNeedsTLS          // we spoke plain text
)

// note records a greeting. A server that has understood us once is only having
// trouble when it later hangs up or says nothing.
func (l *link) note(addr string, g greeting) {
	l.mu.Lock()
	defer l.mu.Unlock()
	before, known := l.greetings[addr]
	if known && before == understood && (g == unansweredTLS || g == hungUpOnPlain) {
		return
	}
	l.greetings[addr] = g
}

// A watchedConn reports the greeting of its connection. It embeds the concrete
// type because go-redis checks idle connections through SyscallConn.
type watchedConn struct {
	*net.TCPConn
	report func(greeting)

	wrote, spokeTLS, answered atomic.Bool
}

func (c *watchedConn) Write(p []byte) (int, error) {
	if !c.wrote.Swap(true) && isTLSRecord(p) {
		c.spokeTLS.Store(true)
		c.report(unansweredTLS)
	}
	return c.TCPConn.Write(p)
}

func (c *watchedConn) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	switch {
	case c.answered.Load():
	case n > 0:
		c.answered.Store(true)
		c.report(judge(c.spokeTLS.Load(), p[:n]))
	case !c.spokeTLS.Load() && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)):
		c.report(hungUpOnPlain)
	}
	return n, err
}

func judge(spokeTLS bool, answer []byte) greeting {
	// Web servers, which may stand before the management API, complain in plain text.
	complains := bytes.HasPrefix(answer, []byte("HTTP/")) &&
		(bytes.Contains(answer, []byte("to an HTTPS server")) || bytes.Contains(answer, []byte("to HTTPS port")))
	switch {
	case spokeTLS && !isTLSRecord(answer):
		return answeredPlain
	case !spokeTLS && (isTLSRecord(answer) || complains):
		return answeredNeedsTLS
	}
	return understood
}

// isTLSRecord reports whether p starts a TLS alert or handshake, as no text protocol does.
func isTLSRecord(p []byte) bool {
	const alert, handshake = 0x15, 0x16
	return len(p) > 0 && (p[0] == alert || p[0] == handshake)
}
