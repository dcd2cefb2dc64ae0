package trigger

import (
	"cmp"
	"net"
	"net/url"
	"path"
	"slices"
	"strings"
)

// rabbitMQTransport is how a trigger names a RabbitMQ.
var rabbitMQTransport = &Transport{
	Name: "RabbitMQ", Schemes: []string{"amqp", "amqps", "http", "https"}, SchemeAliases: celerySchemes,
	DefaultVhost: "/", StandInURL: "amqps://user:password@broker",
	Keys: []Key{
		{Name: "vhost", Connection: true, Doc: "Overrides the URL's. With neither, it is `/`."},
		{Name: "managementUrl", Connection: true, Holds: FreeText, Doc: "Where the management API is, when `url` is AMQP. Without it: the same host, on port 15672, or 15671 for `amqps://`."},
		{Name: "vhostName", Section: KEDAKeys, SameAs: "vhost", Connection: true},
	},
}

// A RabbitMQAddress leads to a RabbitMQ cluster. Its URLs
// hold neither credentials nor the vhost, and AMQPURL may be empty.
type RabbitMQAddress struct {
	ManagementURL, AMQPURL string
	// FirstOfSeveral means that the user listed further nodes, which are not dialled.
	FirstOfSeveral bool
}

// Transport implements [Address].
func (RabbitMQAddress) Transport() *Transport { return rabbitMQTransport }

func (a RabbitMQAddress) usesTLS() bool {
	return strings.HasPrefix(a.ManagementURL, "https:") || strings.HasPrefix(a.AMQPURL, "amqps:")
}

func (a RabbitMQAddress) label(vhost string) (string, url.Values) {
	return cmp.Or(a.AMQPURL, a.ManagementURL) + "/" + url.PathEscape(vhost), url.Values{}
}

func (a RabbitMQAddress) hosts() (hosts []string) {
	for _, raw := range []string{a.ManagementURL, a.AMQPURL} {
		if u, err := url.Parse(raw); err == nil && u.Host != "" {
			hosts = append(hosts, u.Hostname())
		}
	}
	return hosts
}

// urlSchemes holds what each scheme implies. For AMQP, that includes where the management API usually is.
var urlSchemes = map[string]struct{ name, port, managementScheme, managementPort string }{
	"http":  {name: "http", port: "80"},
	"https": {name: "https", port: "443"},
	"amqp":  {name: "amqp", port: "5672", managementScheme: "http", managementPort: "15672"},
	"amqps": {name: "amqps", port: "5671", managementScheme: "https", managementPort: "15671"},
}

// celerySchemes are amqp, with the name of the client that Celery should use.
var celerySchemes = []string{"pyamqp", "librabbitmq"}

// readRabbitMQURL returns the first of several. They are nodes of one cluster, and each answers for all.
func readRabbitMQURL(f *fields, addressKey string) brokerURL {
	urls := f.urls(addressKey)
	first := urls[0]
	for _, next := range urls[1:] {
		if vhostIn(f, addressKey, next) != vhostIn(f, addressKey, first) {
			f.fail(addressKey, "has several URLs with different vhosts; give the one that the workers use")
		}
	}
	if slices.Contains(celerySchemes, first.Scheme) {
		first.Scheme = "amqp"
	}
	// Symfony puts the name of an exchange after the vhost. Only after %2f is it plain that this is no part of the vhost.
	if strings.HasPrefix(strings.ToLower(first.Path), "/%2f/") && strings.HasPrefix(first.Scheme, "amqp") {
		first.Path = "/%2f"
	}
	return first
}

func vhostIn(f *fields, key string, u brokerURL) string {
	return cmp.Or(f.unescape(key, strings.TrimPrefix(u.Path, "/")), "/")
}

func readRabbitMQ(f *fields, c *Connection, addressKey string) {
	u := readRabbitMQURL(f, addressKey)
	readRabbitMQLogin(f, c, u)

	a := RabbitMQAddress{FirstOfSeveral: len(f.urls(addressKey)) > 1}
	scheme, vhost := urlSchemes[u.Scheme], strings.TrimPrefix(u.Path, "/")
	if isHTTP := scheme.managementScheme == ""; isHTTP {
		if f.has("managementUrl") {
			f.fail("managementUrl", "goes only with an AMQP URL, and %s is already the management API", f.typed(addressKey))
		}
		u.Path, vhost = path.Split(u.Path) // KEDA takes the last segment for the vhost
		a.ManagementURL = readBaseURL(f, addressKey, u)
	} else {
		addr := f.hostPort(addressKey, u.Hosts, scheme.port)
		host, _, _ := net.SplitHostPort(addr)
		a.AMQPURL = scheme.name + "://" + addr
		a.ManagementURL = scheme.managementScheme + "://" + net.JoinHostPort(host, scheme.managementPort)
		if f.has("managementUrl") {
			a.ManagementURL = readManagementURL(f, c)
		}
	}
	c.Address = a
	c.Vhost = cmp.Or(f.vhost("vhost", f.text("vhost")), f.vhost(addressKey, f.unescape(addressKey, vhost)))
}

// Guest is what AMQP clients assume for either part of a login.
const Guest = "guest"

func readRabbitMQLogin(f *fields, c *Connection, u brokerURL) {
	c.Username = cmp.Or(f.text("username"), u.Username, Guest)
	password := cmp.Or(f.text("password"), u.Password)
	if password == "" && c.Username != Guest {
		f.failWithoutPassword("password")
	}
	c.Password = NewSecret(cmp.Or(password, Guest))
}

func readManagementURL(f *fields, c *Connection) string {
	u := f.url("managementUrl")
	if u.Scheme != "http" && u.Scheme != "https" {
		f.fail("managementUrl", "must start with http:// or https://")
	}
	hasLogin := u.Username != "" || u.HasPassword
	sameLogin := u.Username == c.Username && NewSecret(u.Password) == c.Password
	if hasLogin && !sameLogin {
		f.fail("managementUrl", "has credentials of its own, but one user serves both APIs; put them in username and password")
	}
	return readBaseURL(f, "managementUrl", u)
}

// readBaseURL returns the URL that the management API's /api is under.
func readBaseURL(f *fields, key string, u brokerURL) string {
	prefix := path.Clean("/" + f.checkName(key, f.unescape(key, u.Path)))
	base := url.URL{
		Scheme: u.Scheme,
		Host:   f.hostPort(key, u.Hosts, urlSchemes[u.Scheme].port),
		Path:   strings.TrimSuffix(strings.TrimSuffix(prefix, "/api"), "/"),
	}
	return base.String()
}
