package redis

import (
	"errors"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/busyhold/busyhold/internal/trigger"
)

// Transport is how a trigger names a Redis.
var Transport = &trigger.Transport{
	Name: "Redis", Schemes: []string{"redis", "rediss"}, SchemeAliases: sentinelSchemes,
	BareAddresses: true, StandInURL: "rediss://user:password@broker",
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
		return "no password arrived; " + trigger.LostOnTheWay
	case a.SentinelMaster == "" && hasNoKeys.MatchString(err.Error()):
		return "this looks like a Sentinel; set sentinelMaster to the name of its master"
	case a.SentinelMaster != "" && isNoSentinel.MatchString(err.Error()):
		return "this is not a Sentinel; give the Sentinels' addresses, or remove sentinelMaster"
	}
	return ""
}

// Redis has no code for an unknown command, and its versions quote the name differently.
var (
	hasNoKeys    = regexp.MustCompile(`(?i)unknown command .(select|smembers|llen|exists|zscan)\b`)
	isNoSentinel = regexp.MustCompile(`(?i)unknown command .sentinel\b`)
)
