// Package redis reads from a Redis server, whatever job system keeps its keys
// there. It dials, follows Sentinel, bounds replies, checks that the server is
// current, watches keys for changes, and subscribes to channels.
package redis

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

// MaxConnections is how many connections a [Link] holds to Redis at most: one
// for reading, and the rest for watching keys.
const MaxConnections = 1 + watchConnections

// retryCommandAfter is how long an optional command that Redis has refused is left out.
const retryCommandAfter = time.Minute

// A Link is one unbroken contact with a Redis server. A connection that breaks
// gives an error and is not redialled, so that no restart or failover passes
// unnoticed: close the link and dial another. It is not safe for concurrent use.
type Link struct {
	client   *goredis.Client
	conn     *goredis.Conn
	limits   replyLimits
	sentinel *sentinel // nil without Sentinel
	now      func() time.Time

	// refusedAt has the optional commands that Redis has refused, and largeSets the keys of sets past their limits.
	refusedAt, largeSets map[string]time.Time

	node    node
	memory  memory
	watcher watcher
}

// Dial returns a link to the server, or to the master that a Sentinel names.
// It connects to the server on first use. now is the clock.
func Dial(ctx context.Context, c Config, now func() time.Time) (*Link, error) {
	addr, sentinel, err := c.locate(ctx)
	if err != nil {
		return nil, err
	}
	l := &Link{now: now, sentinel: sentinel, refusedAt: map[string]time.Time{}, largeSets: map[string]time.Time{}}
	l.client = goredis.NewClient(c.options(addr, &l.limits))
	l.conn = l.client.Conn()
	l.watcher = watcher{client: l.client, now: now, watches: map[string]*Watch{}}
	return l, nil
}

// locate returns the server's address, and the Sentinel that named it, if any.
func (c Config) locate(ctx context.Context) (string, *sentinel, error) {
	if len(c.Addrs) == 0 {
		return "", nil, errors.New("no address of Redis was given")
	}
	if c.SentinelMaster == "" {
		return c.Addrs[0], nil, nil
	}
	s, err := findMaster(ctx, c)
	if err != nil {
		return "", nil, err
	}
	return s.master, s, nil
}

// Close closes every connection.
func (l *Link) Close() error {
	if l.sentinel != nil {
		l.sentinel.close()
	}
	if err := l.client.Close(); !errors.Is(err, goredis.ErrClosed) {
		return err
	}
	return nil
}

// AbortWhenDone breaks the link's connections if ctx ends before stop is called,
// since go-redis honours a deadline but not a cancellation. stop returns false if it did.
func (l *Link) AbortWhenDone(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = l.client.Close() })
}

// NoteRefusal has [Link.Refuses] report an optional command for a minute.
func (l *Link) NoteRefusal(command string) { l.refusedAt[command] = l.now() }

// Refuses reports whether Redis has lately refused an optional command.
func (l *Link) Refuses(command string) bool {
	return l.now().Sub(l.refusedAt[command]) < retryCommandAfter
}

// Pipeline starts a batch of commands, for [Send] or [Link.SendLarge].
func (l *Link) Pipeline() goredis.Pipeliner { return l.conn.Pipeline() }

// Send runs a pipeline. It fails if Redis could not be talked to, and leaves
// the refusal of a single command for the caller to judge.
func Send(ctx context.Context, pipe goredis.Pipeliner) error {
	cmds, err := pipe.Exec(ctx)
	if err != nil && (!answered(err) || goredis.IsAuthError(err)) {
		return withoutContent(err)
	}
	for _, cmd := range cmds {
		if err := cmd.Err(); err != nil && !answered(err) {
			return withoutContent(err)
		}
	}
	return nil
}

// A Summarizer reads a long string of a reply as it arrives, and returns a short one to stand for it.
type Summarizer func(long io.Reader) []byte

// SendLarge is [Send] for commands whose replies may hold strings of any size.
// Those over 1 KiB are never in memory: summarize replaces them. It returns how
// many bytes Redis sent.
//
// A reply that is too long, or takes over half of the time that ctx has left,
// gives [ErrAbandoned]. The link stays usable.
func (l *Link) SendLarge(ctx context.Context, pipe goredis.Pipeliner, summarize Summarizer) (received int, err error) {
	limited := ctx
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	l.limits = replyLimits{summarize: summarize}
	err = Send(limited, pipe)
	l.limits.summarize = nil

	tooSlow := errors.Is(err, os.ErrDeadlineExceeded) && ctx.Err() == nil
	if !tooSlow && !errors.Is(err, ErrLongReply) {
		return l.limits.received, err
	}
	l.dropReply()
	return l.limits.received, ErrAbandoned
}

// dropReply gives up on a reply. The rest of it is still on its way, so only a new connection is of use.
func (l *Link) dropReply() {
	_ = l.conn.Close()
	l.conn = l.client.Conn()
}
