package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

const (
	watchConnections = 9
	// maxWatchedKeys bounds the time that WATCH blocks Redis, which grows with
	// the square of a connection's keys: 12 ms for 1,000, and 0.7 s for 10,000.
	maxWatchedKeys = 2000
	// retryWatchAfter spaces out the attempts to open a connection, or to send a watch, after one has failed.
	retryWatchAfter = 10 * time.Second
	// forgetWatchAfter is how long a watch outlives the last call for it.
	forgetWatchAfter = time.Minute
)

var (
	errTooManyKeys = fmt.Errorf("more than %d keys would be watched on one Redis, and this trigger has the most", maxWatchedKeys)
	errNotSent     = errors.New("it has not been sent yet")
)

// A Watch tells whether any of a set of keys has changed, even if it changed
// back between two reads. It never misses a change, but may report one that
// was another watch's while the two share a connection.
type Watch struct {
	// QuietSince is a time after which the keys did not change, up to the last check.
	QuietSince time.Time
	// ChangedAt is when a change was last found. Unlike QuietSince, it does not
	// move merely because watching began.
	ChangedAt time.Time

	keys     []string
	serial   int // counts up, in the order in which watches were made
	wantedAt time.Time
	assigned *watchConn // where it goes at the next check, or nil
	heldBy   *watchConn // where WATCH was last sent for it, or nil
	turn     turn

	failure error     // why it is not held
	retryAt time.Time // when it may be sent again, after Redis refused it
}

// Err says why the keys are not being watched, or is nil if they are.
func (w *Watch) Err() error {
	if w.heldBy != nil {
		return nil
	}
	return w.failure
}

// A watchConn is a connection with a WATCH on the keys of its watches. Redis
// keeps one bit for each connection: EXEC fails if any of its keys has changed.
type watchConn struct {
	conn    *goredis.Conn // nil while it has no watches
	watches []*Watch
}

// A watcher spreads any number of watches over a fixed number of connections.
type watcher struct {
	client *goredis.Client
	now    func() time.Time

	watches map[string]*Watch
	made    int
	conns   [watchConnections]watchConn

	checkedAt time.Time // when all connections last were
	failure   error     // of the last attempt to open a connection
	retryAt   time.Time
}

// Watch returns the watch on these keys. A new one starts with the next
// [Link.CheckWatches], and one that is not asked for ends after a minute.
// One that Redis refuses, or that has too many keys, fails alone.
func (l *Link) Watch(keys []string) *Watch {
	if len(keys) > maxWatchedKeys {
		return &Watch{failure: errTooManyKeys}
	}
	w, id, now := &l.watcher, strings.Join(keys, "\x00"), l.now()
	watch := w.watches[id]
	if watch == nil {
		w.made++
		watch = &Watch{QuietSince: now, keys: slices.Clone(keys), serial: w.made, failure: errNotSent, turn: turn{probation: minProbation}}
		w.watches[id], w.checkedAt = watch, time.Time{}
	}
	watch.wantedAt = now
	return watch
}

// CheckWatches brings every watch up to date, in one round trip for each connection.
func (l *Link) CheckWatches(ctx context.Context) error {
	w := &l.watcher
	w.checkedAt = w.now()
	maps.DeleteFunc(w.watches, func(_ string, watch *Watch) bool { return w.checkedAt.Sub(watch.wantedAt) > forgetWatchAfter })
	admitted := w.admit()
	w.assign(admitted)
	wanted := map[*watchConn][]*Watch{}
	for _, watch := range admitted {
		wanted[watch.assigned] = append(wanted[watch.assigned], watch)
	}
	for i := range w.conns {
		c := &w.conns[i]
		if err := w.check(ctx, c, wanted[c]); err != nil {
			return err
		}
	}
	return nil
}

// CheckSomeWatches brings at least these watches up to date, in as few round trips as it can. Some may be nil.
func (l *Link) CheckSomeWatches(ctx context.Context, watches []*Watch) error {
	w := &l.watcher
	if w.now().Sub(w.checkedAt) > time.Second {
		return l.CheckWatches(ctx)
	}
	for i := range w.conns {
		c := &w.conns[i]
		if !slices.ContainsFunc(watches, func(watch *Watch) bool { return watch != nil && watch.heldBy == c }) {
			continue
		}
		if err := w.check(ctx, c, c.watches); err != nil {
			return err
		}
	}
	return nil
}

// admit returns the watches to send. Past the limit of keys, the largest give
// way, and of equal ones the newest.
func (w *watcher) admit() (admitted []*Watch) {
	room := maxWatchedKeys
	for _, watch := range slices.SortedFunc(maps.Values(w.watches), func(a, b *Watch) int {
		return cmp.Or(len(a.keys)-len(b.keys), a.serial-b.serial)
	}) {
		switch {
		case w.checkedAt.Before(watch.retryAt):
		case len(watch.keys) > room:
			watch.failure = errTooManyKeys
		default:
			room -= len(watch.keys)
			admitted = append(admitted, watch)
		}
	}
	return admitted
}

// usable reports whether c is open or may be opened.
func (w *watcher) usable(c *watchConn) bool { return c.conn != nil || !w.now().Before(w.retryAt) }

// check reads the bit of c for the watches that it holds, and has it hold the next ones.
func (w *watcher) check(ctx context.Context, c *watchConn, next []*Watch) error {
	opening := c.conn == nil
	if opening && (len(next) == 0 || !w.usable(c)) {
		fail(next, w.failure)
		return nil
	}
	if opening {
		c.conn = w.client.Conn()
	}

	pipe := c.conn.Pipeline()
	multi, exec := pipe.Do(ctx, "multi"), pipe.Do(ctx, "exec")
	// Each watch has a command of its own, since Redis refuses a whole command for one forbidden key.
	replies := make([]*goredis.Cmd, len(next))
	for i, watch := range next {
		replies[i] = pipe.Do(ctx, watch.command()...)
	}
	err := Send(ctx, pipe)
	// Some proxies refuse WATCH by hanging up, so an error on a new connection is only a refusal.
	if err != nil && !opening {
		return err
	}
	changed, execErr := execResult(exec)
	if err := cmp.Or(err, multi.Err(), execErr); err != nil {
		w.failure, w.retryAt = err, w.now().Add(retryWatchAfter)
		fail(next, err)
		changed, next = true, nil
	}

	var accepted []*Watch
	for i, watch := range next {
		if err := replies[i].Err(); err != nil {
			watch.failure, watch.retryAt = err, w.now().Add(retryWatchAfter)
			continue
		}
		accepted = append(accepted, watch)
	}
	c.replaceWatches(accepted, changed, w.now())
	if len(accepted) == 0 {
		_ = c.conn.Close() // it fails only if closed already
		c.conn = nil
	}
	return ctx.Err()
}

func fail(watches []*Watch, err error) {
	for _, watch := range watches {
		watch.failure = err
	}
}

func (w *Watch) command() []any {
	command := []any{"watch"}
	for _, key := range w.keys {
		command = append(command, key)
	}
	return command
}

// execResult reads the reply to an empty transaction: nil if a watched key changed, and else an empty array.
func execResult(exec *goredis.Cmd) (changed bool, err error) {
	results, err := exec.Slice()
	if errors.Is(err, goredis.Nil) {
		return true, nil
	}
	if err == nil && len(results) > 0 {
		err = ErrBadReply
	}
	return false, err
}

func (c *watchConn) replaceWatches(next []*Watch, changed bool, now time.Time) {
	if changed {
		for _, watch := range c.watches {
			watch.QuietSince, watch.ChangedAt = now, now
			// One that is moving away has a new turn, which this change has no bearing on.
			watch.turn.ended = watch.turn.ended || watch.assigned == c
		}
	}
	for _, watch := range next {
		// Unless a connection holds it up to this moment, a change may have been missed.
		if watch.heldBy == nil {
			watch.QuietSince = now
		}
	}
	for _, watch := range c.watches {
		if watch.heldBy == c {
			watch.heldBy = nil
		}
	}
	for _, watch := range next {
		watch.heldBy = c
	}
	c.watches = next
}
