package broker

import (
	"errors"
	"regexp"

	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/celery"
	"github.com/busyhold/busyhold/scalers/sidekiq"
)

func (d *dialer) onRedis(a trigger.RedisAddress) scalers.Source {
	c := d.connection
	config := sidekiq.Config{
		Addrs: a.Addrs(), DB: a.DB, KeyPrefix: c.KeyPrefix, Username: c.Username, Password: c.Password.Reveal(),
		SentinelMaster: a.SentinelMaster, SentinelUsername: a.SentinelUsername, SentinelPassword: a.SentinelPassword.Reveal(),
		TLS: d.tls, Dial: d.dial,
	}
	if c.Source == trigger.Celery {
		return celery.OnRedis(config)
	}
	config.KeyPrefix = trigger.RedisNamespace(c.KeyPrefix)
	return sidekiq.New(config)
}

func adviceOnRedis(err error, c trigger.Connection, a trigger.RedisAddress) string {
	switch {
	case errors.Is(err, sidekiq.ErrWebServer):
		return "check the host and port in url"
	case errors.Is(err, sidekiq.ErrNoSentinelPassword) && a.SentinelPassword == trigger.Secret{}:
		return "the Sentinels want a password of their own; set sentinelPassword"
	case errors.Is(err, sidekiq.ErrNoPassword) && c.Password == trigger.Secret{}:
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
	hasNoKeys    = regexp.MustCompile(`(?i)unknown command .(select|smembers|srandmember|llen|exists|zscan)\b`)
	isNoSentinel = regexp.MustCompile(`(?i)unknown command .sentinel\b`)
)
