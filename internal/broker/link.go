package broker

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/busyhold/busyhold/internal/trigger"
)

// A link dials one broker's servers, and remembers how they greeted it.
type link struct {
	connection trigger.Connection
	tls        *tls.Config // nil without TLS
	dialTCP    func(ctx context.Context, network, addr string) (net.Conn, error)

	// askedForCert is set once a server has asked for a client certificate, and worked once a reading has.
	askedForCert, worked atomic.Bool

	mu sync.Mutex
	// greetings holds each address that has been connected to, as it was typed.
	greetings map[string]greeting
}

func newLink(c trigger.Connection) (*link, error) {
	l := &link{connection: c, dialTCP: new(net.Dialer).DialContext, greetings: map[string]greeting{}}
	if !c.UsesTLS() {
		return l, nil
	}

	var cert tls.Certificate
	if c.Cert.Reveal() != "" {
		var err error
		if cert, err = tls.X509KeyPair([]byte(c.Cert.Reveal()), []byte(c.Key.Reveal())); err != nil {
			return nil, errors.New("brokerCert and brokerKey are not a certificate and its key")
		}
	}
	l.tls = &tls.Config{
		MinVersion:         tls.VersionTLS12,
		InsecureSkipVerify: c.Insecure,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			l.askedForCert.Store(true)
			return &cert, nil
		},
	}
	if c.CA != "" {
		l.tls.RootCAs = x509.NewCertPool()
		if !l.tls.RootCAs.AppendCertsFromPEM([]byte(c.CA)) {
			return nil, errors.New("brokerCA holds no certificate")
		}
	}
	if c.Namespace != "" && !c.Insecure {
		// crypto/tls checks one name, and a short host has several, so verify takes over.
		l.tls.InsecureSkipVerify, l.tls.VerifyConnection = true, l.verify
	}
	return l, nil
}

// expand gives a short host the namespace that the worker would look it up in.
func (l *link) expand(host string) string {
	if l.connection.Namespace == "" || !trigger.IsShortHost(host) {
		return host
	}
	return host + "." + l.connection.Namespace + ".svc"
}

func (l *link) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	conn, err := l.dialTCP(ctx, network, net.JoinHostPort(l.expand(host), port))
	if err != nil {
		return nil, err
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		return &watchedConn{TCPConn: tcp, report: func(g greeting) { l.note(addr, g) }}, nil
	}
	return conn, nil
}

// verify does what crypto/tls would, but accepts any of the server's names.
func (l *link) verify(state tls.ConnectionState) error {
	leaf := state.PeerCertificates[0] // a client's handshake fails earlier without one
	options := x509.VerifyOptions{Roots: l.tls.RootCAs, Intermediates: x509.NewCertPool()}
	for _, cert := range state.PeerCertificates[1:] {
		options.Intermediates.AddCert(cert)
	}
	if _, err := leaf.Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
	}
	err := errors.New("the server has no name to verify")
	for _, name := range l.namesOf(state.ServerName) {
		if err = leaf.VerifyHostname(name); err == nil {
			return nil
		}
	}
	return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
}

// namesOf lists what a certificate may call the server.
func (l *link) namesOf(serverName string) []string {
	if expanded := l.expand(serverName); expanded != serverName {
		return []string{expanded + ".cluster.local", expanded, serverName}
	}
	if serverName != "" {
		return []string{serverName}
	}
	// TLS carries no name for a server that was dialled by IP address, such
	// as a master that Sentinel pointed to. It is one of those that we dialled.
	l.mu.Lock()
	defer l.mu.Unlock()
	var ips []string
	for addr := range l.greetings {
		if ip, err := netip.ParseAddrPort(addr); err == nil {
			ips = append(ips, ip.Addr().String())
		}
	}
	return ips
}
