package sidekiq

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	transport "github.com/busyhold/busyhold/internal/transport/redis"
)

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
	client, err := transport.NewClient(ctx, c.transport())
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
