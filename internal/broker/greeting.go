package broker

import (
	"bytes"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"syscall"
)

// A greeting is how a server responded to the first bytes of a connection. It shows
// whether the two sides agree on TLS, which a client's own errors rarely do.
type greeting int

const (
	understood       greeting = iota
	unansweredTLS             // no reply to our TLS handshake, which is how plain-text Redis takes it
	hungUpOnPlain             // closed on our plain text, as Redis's TLS port does
	answeredPlain             // a plain-text reply to our TLS handshake
	answeredNeedsTLS          // a TLS alert, or a demand for TLS, in reply to our plain text
)

// recordGreeting ignores silence from a server that has understood us before:
// that is an outage, and no disagreement on TLS.
func (d *dialer) recordGreeting(addr string, g greeting) {
	d.mu.Lock()
	defer d.mu.Unlock()
	before, known := d.greetings[addr]
	isSilence := g == unansweredTLS || g == hungUpOnPlain
	if known && before == understood && isSilence {
		return
	}
	d.greetings[addr] = g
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
	if c.answered.Load() {
		return n, err
	}
	switch hungUp := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET); {
	case n > 0:
		c.answered.Store(true)
		c.report(classifyGreeting(c.spokeTLS.Load(), p[:n]))
	case !c.spokeTLS.Load() && hungUp:
		c.report(hungUpOnPlain)
	}
	return n, err
}

func classifyGreeting(spokeTLS bool, answer []byte) greeting {
	// A web server, such as a proxy in front of the management API, asks for TLS in plain text.
	demandsHTTPS := bytes.HasPrefix(answer, []byte("HTTP/")) &&
		(bytes.Contains(answer, []byte("to an HTTPS server")) || bytes.Contains(answer, []byte("to HTTPS port")))
	switch {
	case spokeTLS && !isTLSRecord(answer):
		return answeredPlain
	case !spokeTLS && (isTLSRecord(answer) || demandsHTTPS):
		return answeredNeedsTLS
	}
	return understood
}

// isTLSRecord reports whether p starts a TLS alert or handshake, as no text protocol does.
func isTLSRecord(p []byte) bool {
	const alert, handshake = 0x15, 0x16
	return len(p) > 0 && (p[0] == alert || p[0] == handshake)
}
