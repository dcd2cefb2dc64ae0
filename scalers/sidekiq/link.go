package sidekiq

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// bufferSize is small because a link may hold hundreds of near-silent connections.
const bufferSize = 8 << 10

// A link is one unbroken contact with Redis. Its connections are pinned and
// never retried, so that no restart or failover passes unnoticed.
type link struct {
	client    *redis.Client
	conn      *redis.Conn
	doubtedAt time.Time // when it was made, or Redis was last seen to lose a heartbeat
	listedAt  time.Time // when it last read the set of processes
	watches   map[string]*watch
}

func dial(ctx context.Context, c Config, now time.Time) (*link, error) {
	client, err := newClient(ctx, c)
	if err != nil {
		return nil, err
	}
	return &link{client: client, conn: client.Conn(), doubtedAt: now, watches: map[string]*watch{}}, nil
}

func (l *link) close() error {
	if err := l.client.Close(); !errors.Is(err, redis.ErrClosed) {
		return err
	}
	return nil
}

func newClient(ctx context.Context, c Config) (*redis.Client, error) {
	if c.SentinelMaster == "" {
		return redis.NewClient(c.options().Simple()), nil
	}
	sentinel, err := firstSentinel(ctx, c)
	if err != nil {
		return nil, err
	}
	c.Addrs = []string{sentinel}
	return redis.NewFailoverClient(c.options().Failover()), nil
}

func (c Config) options() *redis.UniversalOptions {
	return &redis.UniversalOptions{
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

		PoolSize:        maxWatches + 1,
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

// send runs a pipeline. It fails if Redis could not be talked to, and leaves
// the refusal of a single command for the caller to judge.
func send(ctx context.Context, pipe redis.Pipeliner) error {
	cmds, err := pipe.Exec(ctx)
	if err != nil && (!refused(err) || redis.IsAuthError(err)) {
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
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

func wrongType(err error) bool { return redis.HasErrorPrefix(err, "WRONGTYPE") }

// explain puts the likely cause in front of an error from Redis.
func explain(ctx context.Context, err error) error {
	text := err.Error()
	_, moved := redis.IsMovedError(err)
	switch {
	case strings.Contains(text, "WRONGPASS"), strings.Contains(text, "invalid password"):
		return fmt.Errorf("wrong username or password: %w", err)
	case strings.Contains(text, "NOAUTH"):
		return fmt.Errorf("a password is needed, and none was given: %w", err)
	case redis.IsPermissionError(err):
		return fmt.Errorf("the Redis user lacks a right that busyhold needs: %w", err)
	case moved:
		return fmt.Errorf("this is a Redis Cluster, which Sidekiq does not support: %w", err)
	case ctx.Err() != nil:
		return fmt.Errorf("no answer from Redis in time: %w", ctx.Err())
	}
	return err
}
