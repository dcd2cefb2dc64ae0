package trigger

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// A Connection says how to reach one broker. It is normalised, so that two are
// equal when they lead to the same data with the same credentials.
type Connection struct {
	Source SystemName
	// Namespace, if set, is where hosts with no dot are looked up.
	Namespace string
	// Timeout bounds one reading of the broker.
	Timeout time.Duration

	Username string
	Password Secret

	// CA, Cert and Key are PEM. Cert is secret because its file may hold the key too.
	CA        string
	Cert, Key Secret
	Insecure  bool

	// Addrs holds the host:port of Redis or of each Sentinel, sorted and joined by commas.
	Addrs                            string
	RedisTLS                         bool
	DB                               int
	SentinelMaster, SentinelUsername string
	SentinelPassword                 Secret
	KeyPrefix                        string

	// ManagementURL and AMQPURL hold neither credentials nor the vhost. AMQPURL may be empty.
	ManagementURL, AMQPURL string
	Vhost                  string
}

// String is a label for the broker with no credential in it, such as redis://host:6379/0.
func (c Connection) String() string {
	var label string
	details := url.Values{}
	if c.Source == RabbitMQ {
		label = cmp.Or(c.AMQPURL, c.ManagementURL) + "/" + url.PathEscape(c.Vhost)
	} else {
		label = "redis://"
		if c.RedisTLS {
			label = "rediss://"
		}
		label += c.Addrs + "/" + strconv.Itoa(c.DB)
	}
	for name, value := range map[string]string{"master": c.SentinelMaster, "prefix": c.KeyPrefix, "namespace": c.Namespace} {
		if value != "" {
			details.Set(name, value)
		}
	}
	if len(details) > 0 {
		label += "?" + details.Encode()
	}
	return label
}

// WithDefaults fills in the vhost if nobody chose one.
func (c Connection) WithDefaults() Connection {
	if c.Source == RabbitMQ && c.Vhost == "" {
		c.Vhost = "/"
	}
	return c
}

// Hosts lists the names and IP addresses that the connection dials first.
func (c Connection) Hosts() []string {
	var hosts []string
	for _, addr := range Split(c.Addrs, ",") {
		if host, _, err := net.SplitHostPort(addr); err == nil {
			hosts = append(hosts, host)
		}
	}
	for _, raw := range []string{c.ManagementURL, c.AMQPURL} {
		if u, err := url.Parse(raw); err == nil && u.Host != "" {
			hosts = append(hosts, u.Hostname())
		}
	}
	return hosts
}

// IsShortHost reports whether the host names a Service without saying in which namespace.
func IsShortHost(host string) bool {
	_, err := netip.ParseAddr(host)
	return err != nil && host != "" && host != "localhost" && !strings.Contains(host, ".")
}

// UsesTLS reports whether any link to the broker is encrypted.
func (c Connection) UsesTLS() bool {
	return c.RedisTLS || strings.HasPrefix(c.ManagementURL, "https:") || strings.HasPrefix(c.AMQPURL, "amqps:")
}

func (f *Fields) connection(source SystemName) Connection {
	c := Connection{Source: source, Timeout: f.timeout()}
	tlsKey := f.readTLS(&c)
	switch address := f.OneOf("url", "host", "address"); {
	case address == "":
		f.Fail("url", "%s; set url, urlFromEnv or connection", f.dialect.missing)
	case source == RabbitMQ:
		f.readRabbitMQ(&c, address)
	default:
		c.RedisTLS = tlsKey != "" // unless a URL's scheme says otherwise
		f.readRedis(&c, address)
	}
	if tlsKey != "" && !c.UsesTLS() {
		f.Fail(tlsKey, "has no effect on a plain-text URL; use rediss://, amqps:// or https://")
	}
	return c
}

// readTLS returns the name of a key that asks for TLS, if any does.
func (f *Fields) readTLS(c *Connection) string {
	cert, key := f.Text("brokerCert"), f.Text("brokerKey")
	c.CA, c.Cert, c.Key = f.Text("brokerCA"), NewSecret(cert), NewSecret(key)
	c.Insecure = f.Flag("brokerInsecure")

	switch {
	case c.CA == "":
	case strings.Contains(c.CA, "PRIVATE KEY"):
		f.Fail("brokerCA", "holds a private key; give it only certificates")
	case !x509.NewCertPool().AppendCertsFromPEM([]byte(c.CA)):
		f.Fail("brokerCA", notACertificate)
	case c.Insecure:
		f.Fail("brokerInsecure", "would leave %s unused; keep one of them", f.Typed("brokerCA"))
	}

	switch {
	case cert == "" && key == "":
	case cert == "":
		f.Fail("brokerCert", "is needed with %s", f.Typed("brokerKey"))
	case key == "":
		f.Fail("brokerKey", "is needed with %s", f.Typed("brokerCert"))
	case !x509.NewCertPool().AppendCertsFromPEM([]byte(cert)):
		f.Fail("brokerCert", notACertificate)
	default:
		if _, err := tls.X509KeyPair([]byte(cert), []byte(key)); err != nil {
			f.Fail("brokerKey", "must be the private key of %s, as PEM and not encrypted", f.Typed("brokerCert"))
		}
	}

	switch {
	case c.CA != "":
		return "brokerCA"
	case cert != "":
		return "brokerCert"
	case c.Insecure:
		return "brokerInsecure"
	}
	return ""
}

const notACertificate = "holds no certificate; it takes the PEM text from -----BEGIN CERTIFICATE----- on, not a path or base64"
