package redis

import (
	"context"
	"crypto/tls"
	"errors"
	"net"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// bufferSize is small because a scaler may hold thousands of near-silent connections.
const bufferSize = 8 << 10

// Config says how to reach a Redis database.
type Config struct {
	// Addrs holds the host:port of Redis, or of each Sentinel if SentinelMaster is set.
	Addrs              []string
	Username, Password string
	DB                 int

	SentinelMaster                     string
	SentinelUsername, SentinelPassword string

	// KeyPrefix is for the job system, which knows how its keys are spelt.
	KeyPrefix string

	// TLS turns TLS on. An empty ServerName means the host being dialled.
	TLS *tls.Config
	// Dial opens a TCP connection. If nil, a [net.Dialer] does.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
}

// options describe a client for one server, whose replies pass through a guard with these limits.
func (c Config) options(addr string, limits *replyLimits) *goredis.Options {
	return &goredis.Options{
		Addr: addr, Username: c.Username, Password: c.Password, DB: c.DB,
		Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := c.dial(ctx, network, addr)
			if err != nil {
				return nil, err
			}
			return newGuardedConn(conn, limits), nil
		},

		// Nothing but plain commands, for the sake of proxies and narrow ACLs.
		Protocol:                 2,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},

		// The caller sets the deadline and does the retrying.
		ContextTimeoutEnabled: true,
		ReadTimeout:           -1,
		WriteTimeout:          -1,
		MaxRetries:            -1,
		DialerRetries:         1,

		PoolSize:        MaxConnections,
		MaxIdleConns:    1,
		ReadBufferSize:  bufferSize,
		WriteBufferSize: bufferSize,
	}
}

func (c Config) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	dial := c.Dial
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	conn, err := dial(ctx, network, addr)
	if err != nil || c.TLS == nil {
		return conn, err
	}
	config := c.TLS.Clone()
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(addr)
	}
	secure := tls.Client(conn, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return secure, nil
}
