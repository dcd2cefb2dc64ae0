package redis

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// bufferSize is small because a link may hold hundreds of near-silent connections.
const bufferSize = 8 << 10

// NewClient returns a client that sends only plain commands and never retries.
func NewClient(ctx context.Context, c Config) (*goredis.Client, error) {
	if c.SentinelMaster == "" {
		return goredis.NewClient(c.options().Simple()), nil
	}
	sentinel, err := firstSentinel(ctx, c)
	if err != nil {
		return nil, err
	}
	c.Addrs = []string{sentinel}
	return goredis.NewFailoverClient(c.options().Failover()), nil
}

func (c Config) options() *goredis.UniversalOptions {
	return &goredis.UniversalOptions{
		Addrs: c.Addrs, Username: c.Username, Password: c.Password, DB: c.DB,
		MasterName: c.SentinelMaster, SentinelUsername: c.SentinelUsername, SentinelPassword: c.SentinelPassword,
		Dialer: c.dial,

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

		PoolSize:        257,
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
	if err != nil {
		return nil, err
	}
	if c.TLS == nil {
		return &limitedConn{Conn: conn}, nil
	}
	config := c.TLS.Clone()
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(addr)
	}
	secure := tls.Client(conn, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &limitedConn{Conn: secure}, nil
}

// Send runs a pipeline. It fails if Redis could not be talked to, and leaves
// the refusal of a single command for the caller to judge.
func Send(ctx context.Context, pipe goredis.Pipeliner) error {
	cmds, err := pipe.Exec(ctx)
	if err != nil && (!refused(err) || goredis.IsAuthError(err)) {
		return err
	}
	for _, cmd := range cmds {
		if err := cmd.Err(); err != nil && !refused(err) {
			return err
		}
	}
	return nil
}

// refused reports whether err is Redis's own answer, not a failure to get one.
func refused(err error) bool {
	_, ok := errors.AsType[goredis.Error](err)
	return ok
}

// WrongType reports whether a key held another type than the command reads.
func WrongType(err error) bool { return goredis.HasErrorPrefix(err, "WRONGTYPE") }

// Explain puts the likely cause in front of an error from Redis.
func Explain(ctx context.Context, err error) error {
	text := err.Error()
	_, moved := goredis.IsMovedError(err)
	switch {
	case strings.Contains(text, "WRONGPASS"), strings.Contains(text, "invalid password"):
		return fmt.Errorf("wrong username or password: %w", err)
	case strings.Contains(text, "NOAUTH"):
		return fmt.Errorf("a password is needed, and none was given: %w", err)
	case goredis.IsPermissionError(err):
		return fmt.Errorf("the Redis user lacks a right that busyhold needs: %w", err)
	case moved:
		return fmt.Errorf("this is a Redis Cluster, which Sidekiq does not support: %w", err)
	case ctx.Err() != nil:
		return fmt.Errorf("no answer from Redis in time: %w", ctx.Err())
	}
	return err
}
