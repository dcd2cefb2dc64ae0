package redis

import (
	"fmt"
	"net"
	"sync/atomic"
)

// maxReply is room for a batch of work hashes whose jobs have a megabyte of arguments each.
const maxReply = 128 << 20

var ErrLongReply = fmt.Errorf("a reply from Redis is over the limit of %d MiB", maxReply>>20)

// A limitedConn fails once too much has come in answer to one request, which
// go-redis would otherwise hold in memory whole.
type limitedConn struct {
	net.Conn
	received atomic.Int64 // a subscription to Sentinel is read and written at once
}

func (c *limitedConn) Write(p []byte) (int, error) {
	c.received.Store(0)
	return c.Conn.Write(p)
}

func (c *limitedConn) Read(p []byte) (int, error) {
	if c.received.Load() > maxReply {
		return 0, ErrLongReply
	}
	n, err := c.Conn.Read(p)
	c.received.Add(int64(n))
	return n, err
}
