package rabbit

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/busyhold/busyhold/internal/trigger"
)

// Transport is how a trigger names a RabbitMQ.
var Transport = &trigger.Transport{
	Name: "RabbitMQ", Schemes: []string{"amqp", "amqps", "http", "https"}, SchemeAliases: celerySchemes,
	DefaultVhost: "/", StandInURL: "amqps://user:password@broker",
	Read: readConnection, ErrWrongPassword: ErrWrongPassword, ErrNoAnswer: ErrNoAnswer,
	Keys: []trigger.Key{
		{Name: "vhost", Connection: true, Doc: "Overrides the URL's. With neither, it is `/`."},
		{Name: "managementUrl", Connection: true, Holds: trigger.FreeText, Doc: "Where the management API is, when `url` is AMQP. Without it: the same host, on port 15672, or 15671 for `amqps://`."},
		{Name: "vhostName", Section: trigger.KEDAKeys, SameAs: "vhost", Connection: true},
	},
}

// An Address is a [trigger.Address] that leads to a RabbitMQ cluster. Its URLs
// hold neither credentials nor the vhost, and AMQPURL may be empty.
type Address struct {
	ManagementURL, AMQPURL string
	// FirstOfSeveral means that the user listed further nodes, which are not dialled.
	FirstOfSeveral bool
}

// Transport implements [trigger.Address].
func (Address) Transport() *trigger.Transport { return Transport }

// Secrets implements [trigger.Address].
func (Address) Secrets() []trigger.Secret { return nil }

// UsesTLS implements [trigger.Address].
func (a Address) UsesTLS() bool {
	return strings.HasPrefix(a.ManagementURL, "https:") || strings.HasPrefix(a.AMQPURL, "amqps:")
}

// Label implements [trigger.Address].
func (a Address) Label(vhost string) (string, url.Values) {
	return cmp.Or(a.AMQPURL, a.ManagementURL) + "/" + url.PathEscape(vhost), url.Values{}
}

// Hosts implements [trigger.Address].
func (a Address) Hosts() (hosts []string) {
	for _, raw := range []string{a.ManagementURL, a.AMQPURL} {
		if u, err := url.Parse(raw); err == nil && u.Host != "" {
			hosts = append(hosts, u.Hostname())
		}
	}
	return hosts
}

// TLSSchemes implements [trigger.Address].
func (a Address) TLSSchemes(hostPort string) (key, plain, secure string) {
	switch {
	case a.AMQPURL == "":
		return "url", "http://", "https://"
	case strings.HasSuffix(a.AMQPURL, "//"+hostPort):
		return "url", "amqp://", "amqps://"
	}
	return "managementUrl", "http://", "https://"
}

// Advice implements [trigger.Address].
func (a Address) Advice(err error, c trigger.Connection, hasWorked bool) string {
	cause, _ := errors.AsType[*net.OpError](err)
	_, unknownHost := errors.AsType[*net.DNSError](err)
	dialFailed := errors.Is(err, ErrUnreachable) && cause != nil && cause.Op == "dial"
	loginRefused := errors.Is(err, ErrWrongPassword) || errors.Is(err, errOnlyLocalhost)
	noSuchVhost := errors.Is(err, errNoVhost) || errors.Is(err, errNoAccess)
	switch {
	case loginRefused && c.Username == guest && c.Password == trigger.NewSecret(guest):
		return "the login is the default, guest; if you gave another, " + trigger.LostOnTheWay
	case noSuchVhost && strings.LastIndex(c.Vhost, "/") > 0:
		return "all of the URL's path is taken for the vhost; if only its first part is, set vhost to that"
	case a.FirstOfSeveral && a.isListedNodeAway(err):
		return "only the first of the nodes in url is dialled; if it is down, give one address that leads to any node, such as a Service's, " +
			"and if it is up, enable its rabbitmq_management plugin"
	case hasWorked, unknownHost, !dialFailed:
		return ""
	case a.AMQPURL == "":
		return "if RabbitMQ is up, enable its rabbitmq_management plugin, or correct the port in url"
	}
	return "if RabbitMQ is up, enable its rabbitmq_management plugin, or set managementUrl to where that listens"
}

// isListedNodeAway reports whether the node in url could not be reached, rather than a management API on another host.
func (a Address) isListedNodeAway(err error) bool {
	if errors.Is(err, ErrUnreachable) || errors.Is(err, ErrNoAnswer) {
		return len(slices.Compact(a.Hosts())) == 1
	}
	_, isNetworkError := errors.AsType[*net.OpError](err)
	return isNetworkError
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

// readURL returns the first of several. They are nodes of one cluster, and each answers for all.
func readURL(f *trigger.Fields, addressKey string) trigger.URL {
	urls := f.URLs(addressKey)
	first := urls[0]
	for _, next := range urls[1:] {
		if vhostIn(f, addressKey, next) != vhostIn(f, addressKey, first) {
			f.Fail(addressKey, "has several URLs with different vhosts; give the one that the workers use")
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

func vhostIn(f *trigger.Fields, key string, u trigger.URL) string {
	return cmp.Or(f.Unescape(key, strings.TrimPrefix(u.Path, "/")), "/")
}

func readConnection(f *trigger.Fields, c *trigger.Connection, addressKey string) {
	u := readURL(f, addressKey)
	readLogin(f, c, u)

	a := Address{FirstOfSeveral: len(f.URLs(addressKey)) > 1}
	scheme, vhost := urlSchemes[u.Scheme], strings.TrimPrefix(u.Path, "/")
	if isHTTP := scheme.managementScheme == ""; isHTTP {
		if f.Has("managementUrl") {
			f.Fail("managementUrl", "goes only with an AMQP URL, and %s is already the management API", f.Typed(addressKey))
		}
		u.Path, vhost = path.Split(u.Path) // KEDA takes the last segment for the vhost
		a.ManagementURL = readBaseURL(f, addressKey, u)
	} else {
		addr := f.HostPort(addressKey, u.Hosts, scheme.port)
		host, _, _ := net.SplitHostPort(addr)
		a.AMQPURL = scheme.name + "://" + addr
		a.ManagementURL = scheme.managementScheme + "://" + net.JoinHostPort(host, scheme.managementPort)
		if f.Has("managementUrl") {
			a.ManagementURL = readManagementURL(f, c)
		}
	}
	c.Address = a
	c.Vhost = cmp.Or(f.Vhost("vhost", f.Text("vhost")), f.Vhost(addressKey, f.Unescape(addressKey, vhost)))
}

// guest is what AMQP clients assume for either part of a login.
const guest = "guest"

func readLogin(f *trigger.Fields, c *trigger.Connection, u trigger.URL) {
	c.Username = cmp.Or(f.Text("username"), u.Username, guest)
	password := cmp.Or(f.Text("password"), u.Password)
	if password == "" && c.Username != guest {
		f.FailWithoutPassword("password")
	}
	c.Password = trigger.NewSecret(cmp.Or(password, guest))
}

func readManagementURL(f *trigger.Fields, c *trigger.Connection) string {
	u := f.URL("managementUrl")
	if u.Scheme != "http" && u.Scheme != "https" {
		f.Fail("managementUrl", "must start with http:// or https://")
	}
	hasLogin := u.Username != "" || u.HasPassword
	sameLogin := u.Username == c.Username && trigger.NewSecret(u.Password) == c.Password
	if hasLogin && !sameLogin {
		f.Fail("managementUrl", "has credentials of its own, but one user serves both APIs; put them in username and password")
	}
	return readBaseURL(f, "managementUrl", u)
}

// readBaseURL returns the URL that the management API's /api is under.
func readBaseURL(f *trigger.Fields, key string, u trigger.URL) string {
	prefix := path.Clean("/" + f.CheckName(key, f.Unescape(key, u.Path)))
	base := url.URL{
		Scheme: u.Scheme,
		Host:   f.HostPort(key, u.Hosts, urlSchemes[u.Scheme].port),
		Path:   strings.TrimSuffix(strings.TrimSuffix(prefix, "/api"), "/"),
	}
	return base.String()
}
