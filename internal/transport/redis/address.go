package redis

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/busyhold/busyhold/internal/trigger"
)

// Transport is how a trigger names a Redis.
var Transport = &trigger.Transport{
	Name: "Redis", Schemes: []string{"redis", "rediss"}, BareAddresses: true, StandInURL: "rediss://user:password@broker",
	Read: readConnection, ErrWrongPassword: ErrWrongPassword, ErrNoAnswer: ErrNoAnswer,
	Keys: []trigger.Key{
		{Name: "sentinelMaster", Connection: true, Doc: "The name of the master. With it, the hosts in `url` are Sentinels."},
		{Name: "sentinelUsername", Connection: true, Doc: "The user on the Sentinels."},
		{Name: "sentinelPassword", Connection: true, Holds: trigger.Password, Doc: "The password on the Sentinels."},
		{Name: "keyPrefix", Connection: true, Doc: "The redis-namespace of Sidekiq 6, or Celery's `global_keyprefix` exactly as it is written."},
		{Name: "address", Section: trigger.KEDAKeys, Connection: true, Doc: "`host:port` in place of `url`, or a list of Sentinels. Setting `brokerCA`, `brokerCert` or `brokerInsecure` turns TLS on."},
		{Name: "addresses", Section: trigger.KEDAKeys, SameAs: "address", Connection: true},
		{Name: "hosts", Section: trigger.KEDAKeys, SameAs: "host", Connection: true},
		{Name: "port", Section: trigger.KEDAKeys, Connection: true, Doc: "One port for all of `host`, or one for each."},
		{Name: "ports", Section: trigger.KEDAKeys, SameAs: "port", Connection: true},
		{Name: "databaseIndex", Section: trigger.KEDAKeys, Connection: true, Doc: "Overrides the URL's database number."},
	},
}

// An Address is a [trigger.Address] that leads to one database of a Redis.
type Address struct {
	// Servers holds the host:port of Redis or of each Sentinel, sorted and joined by commas.
	Servers                          string
	TLS                              bool
	DB                               int
	SentinelMaster, SentinelUsername string
	SentinelPassword                 trigger.Secret
}

// Addrs lists the servers.
func (a Address) Addrs() []string { return strings.Split(a.Servers, ",") }

// Transport implements [trigger.Address].
func (Address) Transport() *trigger.Transport { return Transport }

// UsesTLS implements [trigger.Address].
func (a Address) UsesTLS() bool { return a.TLS }

// Secrets implements [trigger.Address].
func (a Address) Secrets() []trigger.Secret { return []trigger.Secret{a.SentinelPassword} }

// TLSSchemes implements [trigger.Address].
func (Address) TLSSchemes(string) (key, plain, secure string) { return "url", "redis://", "rediss://" }

// Label implements [trigger.Address].
func (a Address) Label(string) (string, url.Values) {
	scheme := "redis://"
	if a.TLS {
		scheme = "rediss://"
	}
	return scheme + a.Servers + "/" + strconv.Itoa(a.DB), url.Values{"master": {a.SentinelMaster}}
}

// Hosts implements [trigger.Address].
func (a Address) Hosts() (hosts []string) {
	for _, addr := range a.Addrs() {
		host, _, _ := net.SplitHostPort(addr)
		hosts = append(hosts, host)
	}
	return hosts
}

// Advice implements [trigger.Address].
func (a Address) Advice(err error, c trigger.Connection, _ bool) string {
	switch {
	case errors.Is(err, ErrWebServer):
		return "check the host and port in url"
	case errors.Is(err, ErrNoSentinelPassword) && a.SentinelPassword == trigger.Secret{}:
		return "the Sentinels want a password of their own; set sentinelPassword"
	case errors.Is(err, ErrNoPassword) && c.Password == trigger.Secret{}:
		return "no password arrived; KEDA drops passwordFromEnv when the variable is unset or empty in the worker's container"
	}
	return ""
}

func readConnection(f *trigger.Fields, c *trigger.Connection, addressKey string) {
	// A bare address has no scheme, so it is the keys for TLS that turn it on.
	u, a := trigger.URL{Hosts: f.Text(addressKey)}, Address{TLS: c.HasTLSKeys()}
	if addressKey == "url" {
		u = f.URL(addressKey)
		a.TLS = u.Scheme == "rediss"
	} else if strings.Contains(u.Hosts, "://") {
		f.Fail(addressKey, "must not be a URL; the broker's goes in url")
	}

	a.SentinelMaster = f.Name("sentinelMaster")
	a.Servers = readServers(f, addressKey, trigger.Split(u.Hosts, ",\r\n"))
	a.DB = readDatabase(f, u)
	c.KeyPrefix = f.KeyPrefix()

	if !u.HasPassword && !f.Has("password") {
		u.Username, u.Password = "", u.Username // as Sidekiq's client reads redis://secret@host
	}
	c.Username, c.Password = readLogin(f, "password", cmp.Or(f.Text("username"), u.Username), cmp.Or(f.Text("password"), u.Password))
	a.SentinelUsername, a.SentinelPassword = readLogin(f, "sentinelPassword", f.Text("sentinelUsername"), f.Text("sentinelPassword"))
	if a.SentinelMaster == "" && f.Has("sentinelPassword") {
		f.Fail("sentinelMaster", "is needed with %s", f.Typed("sentinelPassword"))
	}
	c.Address = a
}

func readLogin(f *trigger.Fields, passwordKey, username, password string) (string, trigger.Secret) {
	if username == "default" {
		username = "" // the same user, and Redis 5 knows no other form
	}
	if username != "" && password == "" {
		f.FailWithoutPassword(passwordKey)
	}
	return username, trigger.NewSecret(password)
}

func readServers(f *trigger.Fields, addressKey string, hosts []string) string {
	ports := []string{"6379"}
	if f.Has("sentinelMaster") {
		ports = []string{"26379"}
	}
	if f.Has("port") {
		ports = trigger.Split(f.Text("port"), ",\r\n")
	}
	switch {
	case len(hosts) == 0:
		f.Fail(addressKey, "has no host")
	case len(hosts) > trigger.MaxHosts:
		f.Fail(addressKey, "has more than %d hosts", trigger.MaxHosts)
	case len(hosts) > 1 && !f.Has("sentinelMaster"):
		f.Fail(addressKey, "has several hosts; set sentinelMaster if they are Sentinels, and for Redis Cluster, which Sidekiq does not support, keep KEDA's trigger")
	case f.Has("port") && addressKey != "host":
		f.Fail("port", "goes only with host; put the port in %s", f.Typed(addressKey))
	case len(ports) != 1 && len(ports) != len(hosts):
		f.Fail("port", "must be one port, or one for each host")
	default:
		for i, host := range hosts {
			hosts[i] = f.HostPort(addressKey, host, f.Port("port", ports[i%len(ports)]))
		}
	}
	slices.Sort(hosts)
	return strings.Join(slices.Compact(hosts), ",")
}

func readDatabase(f *trigger.Fields, u trigger.URL) int {
	name, text := "databaseIndex", f.Text("databaseIndex")
	if text == "" {
		// The query's other options tune the worker's own client, so a fault in them is not ours.
		options, _ := url.ParseQuery(u.Query)
		name, text = "url", cmp.Or(strings.Trim(u.Path, "/"), options.Get("db"), "0")
	}
	db, err := strconv.ParseInt(text, 10, 32)
	if err != nil || db < 0 {
		f.Fail(name, "has a database that is not a number from 0 up; a redis-namespace goes in keyPrefix")
	}
	return int(db)
}
