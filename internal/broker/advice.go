package broker

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/busyhold/busyhold/internal/trigger"
)

// advice names the likely cause of an error and the key that cures it, or is
// empty. It goes by the text: crypto/tls exports no type for a peer's alert,
// and the brokers' client libraries do not all wrap their causes.
func (l *link) advice(failure string) string {
	mentions := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(failure, phrase) })
	}
	c := l.connection

	switch {
	case mentions("x509: certificate signed by unknown authority", "certificate is not trusted"):
		if c.CA != "" {
			return "the broker's certificate is from an unknown CA, not the one in brokerCA"
		}
		return "the broker's certificate is from an unknown CA; set brokerCA to that CA's certificate"
	case mentions("x509: certificate is valid for", "x509: certificate is not valid for", "x509: cannot validate certificate for"):
		return "the broker's certificate is for another host; use one of its names in url"
	case mentions("redis: can't parse") && mentions(`"HTTP/`):
		return "a web server answered, not Redis; check the host and port in url"
	case mentions("NOAUTH") && mentions("asking the Sentinel") && c.SentinelPassword == trigger.Secret{}:
		return "the Sentinels want a password of their own; set sentinelPassword"
	case mentions("NOAUTH") && c.Password == trigger.Secret{}:
		return "no password arrived; KEDA drops passwordFromEnv when the variable is unset or empty in the worker's container"
	case mentions("wrong username or password") && strings.TrimSpace(c.Password.Reveal()) != c.Password.Reveal():
		return "the password starts or ends with a space, which counts as part of it"
	}

	// Once these settings have worked, silence means an outage.
	unproven := !l.worked.Load()
	cutOff := unproven && mentions("EOF", "connection reset", "broken pipe", "closed")
	timedOut := unproven && mentions("timeout", "deadline exceeded", "no answer")
	if advice := l.adviceOnGreetings(cutOff || timedOut); advice != "" {
		return advice
	}

	if unproven && mentions("management API: dial tcp") && !mentions("lookup ") {
		if c.AMQPURL == "" {
			return "if RabbitMQ is up, enable its rabbitmq_management plugin, or correct the port in url"
		}
		return "if RabbitMQ is up, enable its rabbitmq_management plugin, or set managementUrl to where that listens"
	}

	// Under TLS 1.3 a refusal comes after the handshake, and the reset can overtake the alert.
	refused := mentions("remote error: tls:") || cutOff
	switch {
	case !refused || !l.askedForCert.Load():
		return ""
	case c.Cert == trigger.Secret{}:
		return "the broker asks for a client certificate; set brokerCert and brokerKey"
	default:
		return "the broker refused the client certificate; brokerCert must be in date, and from a CA that the broker trusts"
	}
}

// adviceOnGreetings takes silence as a sign only if the error is about silence too.
func (l *link) adviceOnGreetings(silence bool) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, addr := range slices.Sorted(maps.Keys(l.greetings)) {
		key, plain, secure := l.schemesFor(addr)
		switch g := l.greetings[addr]; {
		case g == answeredNeedsTLS:
			return fmt.Sprintf("plain text was sent to a TLS port, %s; use %s in %s", addr, secure, key)
		case g == answeredPlain:
			return fmt.Sprintf("TLS was sent to a plain-text port, %s; use %s in %s, or the TLS port", addr, plain, key)
		case g == hungUpOnPlain && silence:
			return fmt.Sprintf("%s hung up without a word, as when plain text is sent to a TLS port; if it is one, use %s in %s", addr, secure, key)
		case g == unansweredTLS && silence:
			return fmt.Sprintf("%s did not answer the handshake, as when TLS is sent to a plain-text port; if it is one, use %s in %s", addr, plain, key)
		}
	}
	return ""
}

// schemesFor returns the key that gave addr, and the schemes that it takes.
func (l *link) schemesFor(addr string) (key, plain, secure string) {
	switch c := l.connection; {
	case c.Source == trigger.Sidekiq:
		return "url", "redis://", "rediss://"
	case c.AMQPURL == "":
		return "url", "http://", "https://"
	case strings.HasSuffix(c.AMQPURL, "//"+addr):
		return "url", "amqp://", "amqps://"
	default:
		return "managementUrl", "http://", "https://"
	}
}
