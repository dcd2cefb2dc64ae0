package testbed

import (
	"net"
	"sync"
	"testing"
	"time"
)

// A Proxy passes TCP connections on to a server, and can spoil them.
type Proxy struct {
	Addr string

	mu       sync.Mutex
	links    map[*link]struct{}
	accepted int
	delay    time.Duration
	dropping bool
}

type link struct {
	client *net.TCPConn
	// lost is for ever: a stream with a gap in it must not carry on.
	lost bool
}

// StartProxy listens on a free port, for the server at target.
func StartProxy(tb testing.TB, target string) *Proxy {
	tb.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(tb, err)
	p := &Proxy{Addr: listener.Addr().String(), links: map[*link]struct{}{}}
	tb.Cleanup(p.Reset)
	closeAtEnd(tb, listener)
	go func() {
		for {
			client, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			go p.serve(&link{client: client}, target)
		}
	}()
	return p
}

// Delay holds back everything that passes, in each direction.
func (p *Proxy) Delay(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = d
}

// BlackHole starts or stops dropping all data in silence. A connection that has
// lost data stays open and dead, as it does behind a firewall that forgot it.
func (p *Proxy) BlackHole(on bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropping = on
}

// Reset breaks every open connection with a TCP reset.
func (p *Proxy) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		_ = l.client.SetLinger(0)
		_ = l.client.Close()
	}
}

// Connections returns how many connections are open, and how many there have ever been.
func (p *Proxy) Connections() (open, ever int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.links), p.accepted
}

func (p *Proxy) serve(l *link, target string) {
	defer l.client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	p.mu.Lock()
	p.links[l] = struct{}{}
	p.accepted++
	p.mu.Unlock()

	go p.pass(l, l.client, server)
	p.pass(l, server, l.client)

	p.mu.Lock()
	delete(p.links, l)
	p.mu.Unlock()
}

func (p *Proxy) pass(l *link, to, from net.Conn) {
	defer to.Close()
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		p.mu.Lock()
		l.lost = l.lost || p.dropping
		lost, delay := l.lost, p.delay
		p.mu.Unlock()
		if lost {
			continue
		}
		time.Sleep(delay)
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}
