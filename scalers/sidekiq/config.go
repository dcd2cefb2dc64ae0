package sidekiq

import (
	"context"
	"crypto/tls"
	"net"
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
