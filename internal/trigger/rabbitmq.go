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
func (f *Fields) readRabbitMQ(c *Connection, address string) {
	u := f.URL(address)
	scheme, ok := rabbitSchemes[u.Scheme]
	if !ok {
		f.Fail(address, "must start with amqp://, amqps://, http:// or https:// for source rabbitmq")
		return
	}
	f.rabbitLogin(c, u)

	vhost := strings.TrimPrefix(u.Path, "/")
	if scheme.managementScheme == "" {
		if f.Has("managementUrl") {
			f.Fail("managementUrl", "goes only with an AMQP URL, and %s is already the management API", f.Typed(address))
		}
		u.Path, vhost = path.Split(u.Path) // as KEDA reads it
		c.ManagementURL = f.managementURL(address, u)
	} else {
		addr := f.HostPort(address, u.Hosts, scheme.port)
		host, _, _ := net.SplitHostPort(addr)
		c.AMQPURL = scheme.name + "://" + addr
		c.ManagementURL = scheme.managementScheme + "://" + net.JoinHostPort(host, scheme.managementPort)
		if f.Has("managementUrl") {
			c.ManagementURL = f.separateManagementURL(c)
		}
	}

	c.Vhost = cmp.Or(f.Vhost("vhost", f.Text("vhost")), f.Vhost(address, f.Unescape(address, vhost)))
}

func (f *Fields) rabbitLogin(c *Connection, u URL) {
	const guest = "guest" // what AMQP clients assume for either part
	c.Username = cmp.Or(f.Text("username"), u.Username, guest)
	password := cmp.Or(f.Text("password"), u.Password)
	if password == "" && c.Username != guest {
		f.Fail("password", "is needed with a username, but %s", f.dialect.missing)
	}
	c.Password = NewSecret(cmp.Or(password, guest))
}

func (f *Fields) separateManagementURL(c *Connection) string {
	u := f.URL("managementUrl")
	if u.Scheme != "http" && u.Scheme != "https" {
		f.Fail("managementUrl", "must start with http:// or https://")
	}
	if hasLogin := u.Username != "" || u.HasPassword; hasLogin && (u.Username != c.Username || NewSecret(u.Password) != c.Password) {
		f.Fail("managementUrl", "has credentials of its own, but one user serves both APIs; put them in username and password")
	}
	return f.managementURL("managementUrl", u)
}

func (f *Fields) managementURL(name string, u URL) string {
	prefix := path.Clean("/" + f.CheckName(name, f.Unescape(name, u.Path)))
	base := url.URL{
		Scheme: u.Scheme,
		Host:   f.HostPort(name, u.Hosts, rabbitSchemes[u.Scheme].port),
		Path:   strings.TrimSuffix(strings.TrimSuffix(prefix, "/api"), "/"),
	}
	return base.String()
}

func (f *Fields) Vhost(name, vhost string) string {
	if vhost == "." || vhost == ".." {
		f.Fail(name, "names a vhost that the management API cannot address")
	}
	return f.CheckName(name, vhost)
}
