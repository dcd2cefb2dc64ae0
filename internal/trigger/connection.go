package trigger

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/busyhold/busyhold/internal/prose"
)

// A Connection says how to reach one broker. It is normalised, so that two are
// equal when they lead to the same data with the same credentials.
type Connection struct {
	Source SystemName
	// Address is nil in a trigger that uses a named connection, until that is looked up.
	Address Address
	// KeyPrefix and Vhost choose a part of the broker. They alone may be set beside a named connection.
	KeyPrefix, Vhost string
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
}

// String is a label for the broker with no credential in it, such as redis://host:6379/0.
func (c Connection) String() string {
	if c.Address == nil {
		return ""
	}
	label, details := c.Address.Label(c.Vhost)
	details.Set("prefix", c.KeyPrefix)
	details.Set("namespace", c.Namespace)
	maps.DeleteFunc(details, func(_ string, values []string) bool { return values[0] == "" })
	return strings.TrimSuffix(label+"?"+details.Encode(), "?")
}

// WithDefaults fills in the vhost if nobody chose one.
func (c Connection) WithDefaults() Connection {
	c.Vhost = cmp.Or(c.Vhost, c.Address.Transport().DefaultVhost)
	return c
}

// Hosts lists the names and IP addresses that the connection dials first.
func (c Connection) Hosts() []string {
	if c.Address == nil {
		return nil
	}
	return c.Address.Hosts()
}

// UsesTLS reports whether any link to the broker is encrypted.
func (c Connection) UsesTLS() bool { return c.Address != nil && c.Address.UsesTLS() }

// HasTLSKeys reports whether brokerCA, brokerCert or brokerInsecure is set.
func (c Connection) HasTLSKeys() bool { return c.tlsKey() != "" }

func (c Connection) tlsKey() string {
	switch {
	case c.CA != "":
		return "brokerCA"
	case c.Cert != Secret{}:
		return "brokerCert"
	case c.Insecure:
		return "brokerInsecure"
	}
	return ""
}

// IsShortHost reports whether the host names a Service without saying in which namespace.
func IsShortHost(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil {
		return false
	}
	return host != "" && host != "localhost" && !strings.Contains(host, ".")
}

var addressKeys = []string{"url", "host", "address"}

func (f *Fields) inlineConnection(system System) Connection {
	addressKey := f.OneOf(addressKeys...)
	transport := f.chooseTransport(system.Transports, addressKey)
	switch {
	case addressKey == "":
		f.Fail("url", "%s; set url, urlFromEnv or connection", f.dialect.missing)
	case transport == nil:
		f.Fail(addressKey, "must start with %s for source %s", ListSchemes(system.Transports), system.Name)
	default:
		if c := f.connection(transport, addressKey); f.err == nil {
			return c.WithDefaults()
		}
	}
	return Connection{}
}

// connectionString is how Azure and .NET give a Redis: host:6380,password=x,ssl=True.
var connectionString = regexp.MustCompile(`^[\w.:, -]+, *\w+=|^\w+://[\w.:,-]+,\w+=[^@]*$`)

// chooseTransport returns nil if the address suits none of them.
func (f *Fields) chooseTransport(transports []*Transport, addressKey string) (chosen *Transport) {
	if connectionString.MatchString(f.Text(addressKey)) {
		f.Fail(addressKey, "is a connection string, with options after commas; give url as redis://:PASSWORD@HOST:PORT, or rediss:// for ssl=True")
	}
	scheme, _, isURL := strings.Cut(strings.ToLower(f.Text(addressKey)), "://")
	for _, t := range transports {
		if isURL && slices.Contains(slices.Concat(t.Schemes, t.SchemeAliases), scheme) {
			return t
		}
		if t.BareAddresses && addressKey != "url" {
			chosen = cmp.Or(chosen, t)
		}
	}
	return chosen
}

// ListSchemes words the transports' schemes: redis:// or rediss://.
func ListSchemes(transports []*Transport) string {
	var schemes []string
	for _, t := range transports {
		for _, scheme := range t.Schemes {
			schemes = append(schemes, scheme+"://")
		}
	}
	return prose.Or(schemes)
}

func (f *Fields) connection(transport *Transport, addressKey string) Connection {
	for _, other := range f.parser.transports {
		for _, k := range other.Keys {
			if f.given[k.canonical()].key.Name == k.Name && !k.in(transport.Keys) {
				f.Fail(k.canonical(), "applies only to %s, and the broker is %s", other.Name, transport.Name)
			}
		}
	}
	c := Connection{Timeout: f.timeout()}
	f.readTLS(&c)
	transport.Read(f, &c, addressKey)
	if c.HasTLSKeys() && !c.UsesTLS() {
		f.Fail(c.tlsKey(), "has no effect on a plain-text URL; use rediss://, amqps:// or https://")
	}
	return c
}

// besideNamedConnection reads the little that a trigger may add to a named
// connection. Anything more could send its credentials somewhere else.
func (f *Fields) besideNamedConnection() Connection {
	for _, name := range slices.Sorted(maps.Keys(f.given)) {
		choosesPart := name == "keyPrefix" || name == "vhost"
		if f.parser.key(name).Connection && !choosesPart {
			f.Fail(name, "cannot be set beside connection; it belongs in the named connection, in busyhold's config file")
		}
	}
	return Connection{KeyPrefix: f.KeyPrefix(), Vhost: f.Vhost("vhost", f.Text("vhost"))}
}

// KeyPrefix reads keyPrefix.
func (f *Fields) KeyPrefix() string {
	return f.CheckName("keyPrefix", f.Text("keyPrefix"))
}

// Vhost checks a vhost that was given under the named key.
func (f *Fields) Vhost(name, vhost string) string {
	if vhost == "." || vhost == ".." {
		f.Fail(name, "names a vhost that the management API cannot address")
	}
	return f.CheckName(name, vhost)
}

func (f *Fields) readTLS(c *Connection) {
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
}

const notACertificate = "holds no certificate; it takes the PEM text from -----BEGIN CERTIFICATE----- on, not a path or base64"
