package celery

import (
	"context"
	"net"
	"time"

	"golang.org/x/time/rate"
)

// Waking up for each heartbeat costs more than reading it. So a connection that
// has been read empty is read at most once in batchEvery, which is well within
// inTransit. A burst of unbatchedReads is exempt, so that no handshake is slowed.
const batchEvery, unbatchedReads = 25 * time.Millisecond, 100

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// batching returns a dialer for a subscription, whose connections are read in batches when they are busy.
func batching(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return &batchedConn{Conn: conn, batches: rate.NewLimiter(rate.Every(batchEvery), unbatchedReads)}, nil
	}
}

type batchedConn struct {
	net.Conn
	batches *rate.Limiter
	// drained means that the last read took all that had arrived.
	drained bool
}

func (c *batchedConn) Read(p []byte) (int, error) {
	if c.drained {
		time.Sleep(c.batches.Reserve().Delay())
	}
	n, err := c.Conn.Read(p)
	c.drained = n < len(p)
	return n, err
}
