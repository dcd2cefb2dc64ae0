package trigger

import (
	"cmp"
	"net"
	"net/url"
	"path"
	"strings"
)

// A rabbitScheme holds what a URL's scheme implies.
type rabbitScheme struct {
	name, port string
	// Only AMQP has these: where the management API usually is.
	managementScheme, managementPort string
}

var rabbitSchemes = map[string]rabbitScheme{
	"http":   {name: "http", port: "80"},
	"https":  {name: "https", port: "443"},
	"amqp":   {name: "amqp", port: "5672", managementScheme: "http", managementPort: "15672"},
	"pyamqp": {name: "amqp", port: "5672", managementScheme: "http", managementPort: "15672"}, // Celery's
	"amqps":  {name: "amqps", port: "5671", managementScheme: "https", managementPort: "15671"},
}

// readRabbitMQ reads the rest of a connection whose URL is under the given key.
func (f *fields) readRabbitMQ(c *Connection, address string) {
	u := f.url(address)
	scheme, ok := rabbitSchemes[u.scheme]
	if !ok {
		f.fail(address, "must start with amqp://, amqps://, http:// or https:// for source rabbitmq")
		return
	}
	f.rabbitLogin(c, u)

	vhost := strings.TrimPrefix(u.path, "/")
	if scheme.managementScheme == "" {
		if f.has("managementUrl") {
			f.fail("managementUrl", "goes only with an AMQP URL, and %s is already the management API", f.typed(address))
		}
		u.path, vhost = path.Split(u.path) // as KEDA reads it
		c.ManagementURL = f.managementURL(address, u)
	} else {
		addr := f.hostPort(address, u.hosts, scheme.port)
		host, _, _ := net.SplitHostPort(addr)
		c.AMQPURL = scheme.name + "://" + addr
		c.ManagementURL = scheme.managementScheme + "://" + net.JoinHostPort(host, scheme.managementPort)
		if f.has("managementUrl") {
			c.ManagementURL = f.separateManagementURL(c)
		}
	}

	c.Vhost = cmp.Or(f.vhost("vhost", f.text("vhost")), f.vhost(address, f.unescape(address, vhost)))
}

func (f *fields) rabbitLogin(c *Connection, u brokerURL) {
	const guest = "guest" // what AMQP clients assume for either part
	c.Username = cmp.Or(f.text("username"), u.username, guest)
	password := cmp.Or(f.text("password"), u.password)
	if password == "" && c.Username != guest {
		f.fail("password", "is needed with a username, but %s", f.dialect.missing)
	}
	c.Password = NewSecret(cmp.Or(password, guest))
}

func (f *fields) separateManagementURL(c *Connection) string {
	u := f.url("managementUrl")
	if u.scheme != "http" && u.scheme != "https" {
		f.fail("managementUrl", "must start with http:// or https://")
	}
	if hasLogin := u.username != "" || u.hasPassword; hasLogin && (u.username != c.Username || NewSecret(u.password) != c.Password) {
		f.fail("managementUrl", "has credentials of its own, but one user serves both APIs; put them in username and password")
	}
	return f.managementURL("managementUrl", u)
}

func (f *fields) managementURL(name string, u brokerURL) string {
	prefix := path.Clean("/" + f.checkName(name, f.unescape(name, u.path)))
	base := url.URL{
		Scheme: u.scheme,
		Host:   f.hostPort(name, u.hosts, rabbitSchemes[u.scheme].port),
		Path:   strings.TrimSuffix(strings.TrimSuffix(prefix, "/api"), "/"),
	}
	return base.String()
}

func (f *fields) vhost(name, vhost string) string {
	if vhost == "." || vhost == ".." {
		f.fail(name, "names a vhost that the management API cannot address")
	}
	return f.checkName(name, vhost)
}
