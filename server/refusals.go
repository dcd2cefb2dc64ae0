package server

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"strings"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/credentials"
)

// The reasons for which a handshake fails. Only our log can give them: all that KEDA sees is a closed connection.
const (
	plainText      = "a client spoke plain text to the TLS port; give its trigger enableTLS, or a TriggerAuthentication with caCert"
	noCertificate  = "a client showed no certificate; give its trigger a TriggerAuthentication with tlsClientCert and tlsClientKey, signed by --tls-client-ca"
	badCertificate = "a client's certificate did not pass --tls-client-ca"
	otherFailure   = "a TLS handshake failed; the client's caCert must have signed --tls-cert, and that must name the host in scalerAddress"
)

// A refusalLogger logs why handshakes fail, at most once a minute for each reason.
type refusalLogger struct {
	credentials.TransportCredentials
	log    *slog.Logger
	limits map[string]*rate.Sometimes
}

func logRefusals(inner credentials.TransportCredentials, log *slog.Logger) refusalLogger {
	r := refusalLogger{TransportCredentials: inner, log: log, limits: map[string]*rate.Sometimes{}}
	for _, reason := range []string{plainText, noCertificate, badCertificate, otherFailure} {
		r.limits[reason] = &rate.Sometimes{Interval: time.Minute}
	}
	return r
}

func (r refusalLogger) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := r.TransportCredentials.ServerHandshake(raw)
	if reason := reasonFor(err); reason != "" {
		r.limits[reason].Do(func() { r.log.Warn(reason, "client", raw.RemoteAddr().String(), "err", err) })
	}
	return conn, info, err
}

func (r refusalLogger) Clone() credentials.TransportCredentials {
	r.TransportCredentials = r.TransportCredentials.Clone()
	return r
}

// reasonFor is empty for a client that merely hung up, as a TCP probe does.
func reasonFor(err error) string {
	if err == nil {
		return ""
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return plainText
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return badCertificate
	}
	// crypto/tls has no types for the rest.
	switch text := err.Error(); {
	case strings.Contains(text, "didn't provide a certificate"):
		return noCertificate
	case strings.Contains(text, "tls: "):
		return otherFailure
	}
	return ""
}
