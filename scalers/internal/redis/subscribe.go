package redis

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

const (
	// Only a ping tells a quiet connection from a dead one. One that is quiet for lostAfter counts as lost.
	pingEvery, lostAfter = 3 * time.Second, 6 * time.Second
	// maxPublished is the longest message that is passed on.
	maxPublished = 16 << 10
)

// Subscribe passes each message on the channels to handle, until ctx ends or the
// connection is lost. It calls subscribed once no message can be missed.
// Messages over 16 KiB are dropped.
func Subscribe(ctx context.Context, c Config, channels []string, subscribed func(), handle func(message []byte)) error {
	err := subscribe(ctx, c, channels, subscribed, handle)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return ErrNoAnswer
	}
	return Explain(ctx, err)
}

func subscribe(ctx context.Context, c Config, channels []string, subscribed func(), handle func(message []byte)) error {
	var pinging sync.WaitGroup
	defer pinging.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	opening, cancel := context.WithTimeout(ctx, lostAfter)
	defer cancel()

	addr, _, err := c.locate(opening)
	if err != nil {
		return err
	}
	conn, err := c.dial(opening, "tcp", addr)
	if err != nil {
		return err
	}
	// go-redis honours a deadline but not a cancellation.
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	client := c.subscriber(addr, conn)
	defer client.Close()
	pubsub := client.Subscribe(opening)
	defer pubsub.Close()
	if err := pubsub.Subscribe(opening, channels...); err != nil {
		return err
	}
	pinging.Go(func() { keepPinging(ctx, pubsub) })

	for {
		reply, err := pubsub.ReceiveTimeout(ctx, lostAfter)
		if err != nil {
			return withoutContent(err)
		}
		switch reply := reply.(type) {
		case *goredis.Subscription:
			if reply.Count == len(channels) {
				subscribed()
			}
		case *goredis.Message:
			if reply.Payload != "" {
				handle([]byte(reply.Payload))
			}
		}
	}
}

// subscriber returns a client that has only this connection, because
// go-redis would replace one that broke without saying what was missed.
func (c Config) subscriber(addr string, conn net.Conn) *goredis.Client {
	c.DB = 0 // channels belong to no database
	limits := &replyLimits{summarize: unlessTooLong}
	options := c.options(addr, limits)
	var used atomic.Bool
	options.Dialer = func(context.Context, string, string) (net.Conn, error) {
		if used.Swap(true) {
			return nil, net.ErrClosed
		}
		return subscribedConn{newGuardedConn(conn, limits)}, nil
	}
	return goredis.NewClient(options)
}

func keepPinging(ctx context.Context, pubsub *goredis.PubSub) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pingEvery):
			_ = pubsub.Ping(ctx) // if it fails, so does receiving
		}
	}
}

func unlessTooLong(message io.Reader) []byte {
	text, err := io.ReadAll(io.LimitReader(message, maxPublished+1))
	if err != nil || len(text) > maxPublished {
		return nil
	}
	return text
}

// A subscribedConn gets replies unasked, so its limits apply to each reply and not to each request.
type subscribedConn struct{ *guardedConn }

func (c subscribedConn) Write(p []byte) (int, error) { return c.Conn.Write(p) }

func (c subscribedConn) Read(p []byte) (int, error) {
	if betweenReplies := len(c.arrays) == 0; betweenReplies {
		c.size, c.limits.received = 0, 0
	}
	return c.guardedConn.Read(p)
}
