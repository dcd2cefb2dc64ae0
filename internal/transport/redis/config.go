// Package redis reads from a Redis server, whatever job system keeps its keys there.
package redis

import (
	"context"
	"crypto/tls"
	"net"
)

// Config says how to reach a Redis database.
type Config struct {
	// Addrs holds the host:port of Redis, or of each Sentinel if SentinelMaster is set.
	Addrs              []string
	Username, Password string
	DB                 int

	SentinelMaster                     string
	SentinelUsername, SentinelPassword string

	// TLS turns TLS on. An empty ServerName means the host being dialled.
	TLS *tls.Config
	// Dial opens a TCP connection. If nil, a [net.Dialer] does.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
}
