package sidekiq

import (
	"context"
	"crypto/tls"
	"net"

	"github.com/busyhold/busyhold/internal/transport/redis"
)

// Config says how to reach the Redis that Sidekiq uses.
type Config struct {
	// Addrs holds the host:port of Redis, or of each Sentinel if SentinelMaster is set.
	Addrs              []string
	Username, Password string
	DB                 int

	SentinelMaster                     string
	SentinelUsername, SentinelPassword string

	// KeyPrefix is the redis-namespace, without its colon.
	KeyPrefix string

	// TLS turns TLS on. An empty ServerName means the host being dialled.
	TLS *tls.Config
	// Dial opens a TCP connection. If nil, a [net.Dialer] does.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
}

func (c Config) transport() redis.Config {
	return redis.Config{
		Addrs: c.Addrs, Username: c.Username, Password: c.Password, DB: c.DB,
		SentinelMaster: c.SentinelMaster, SentinelUsername: c.SentinelUsername, SentinelPassword: c.SentinelPassword,
		TLS: c.TLS, Dial: c.Dial,
	}
}
