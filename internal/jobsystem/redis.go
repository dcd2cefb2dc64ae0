package jobsystem

import (
	"github.com/busyhold/busyhold/internal/transport/redis"
	"github.com/busyhold/busyhold/internal/trigger"
)

// redisConfig converts to the Config of each job system on Redis.
func redisConfig(c trigger.Connection, d Dialer) redis.Config {
	a := c.Address.(redis.Address)
	return redis.Config{
		Addrs: a.Addrs(), DB: a.DB, KeyPrefix: c.KeyPrefix, Username: c.Username, Password: c.Password.Reveal(),
		SentinelMaster: a.SentinelMaster, SentinelUsername: a.SentinelUsername, SentinelPassword: a.SentinelPassword.Reveal(),
		TLS: d.TLS, Dial: d.Dial,
	}
}
