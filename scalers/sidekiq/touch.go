package sidekiq

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	transport "github.com/busyhold/busyhold/internal/transport/redis"
)

const (
	// maxWatches bounds the connections to one Redis. Queries past it fare as
	// if the server had refused WATCH.
	maxWatches = 256
	// checksPerRead bounds the round trips of a read that nothing is about to
	// be decided on. A watch keeps what it saw, so those that have waited
	// longest go first and none is lost.
	checksPerRead = 16
	// retryWatchAfter spaces out the attempts at a watch that has failed.
	retryWatchAfter = 30 * time.Second
)

// A watch tells whether any of a set of queues was touched, even by a job that
// was pushed and taken between two reads. Redis keeps that as one bit for each
// connection: EXEC fails if a key has changed since WATCH.
type watch struct {
	keys []string
	conn *redis.Conn // nil if the server refuses, or past maxWatches
	// failure is why conn is nil, and retryAt when to try again.
	failure error
	retryAt time.Time

	wantedAt, checkedAt time.Time
	touchedAt           time.Time // no touch that has been seen came later
}

func (s *source) readTouches(ctx context.Context, views []view) error {
	now := s.now()
	s.link.dropWatches(now.Add(-forgetAfter))

	fresh := map[*watch]bool{}
	for i := range views {
		keys := s.servedKeys(&views[i])
		if len(keys) == 0 {
			continue
		}
		w := s.link.watch(keys, now)
		views[i].watch = w
		if w.conn != nil {
			fresh[w] = fresh[w] || views[i].query.Fresh
		}
	}

	longestWaiting := func(a, b *watch) int { return a.checkedAt.Compare(b.checkedAt) }
	for i, w := range slices.SortedFunc(maps.Keys(fresh), longestWaiting) {
		if i >= checksPerRead && !fresh[w] {
			continue
		}
		wasArmed := !w.checkedAt.IsZero()
		touched, err := w.check(ctx)
		if err != nil {
			return err
		}
		w.checkedAt = s.now()
		if touched && (wasArmed || w.conn != nil) {
			w.touchedAt = w.checkedAt
		}
	}
	return nil
}

// servedKeys returns the keys of the queues from which a job could vanish unseen.
func (s *source) servedKeys(v *view) []string {
	var keys []string
	for _, q := range v.queues {
		if slices.ContainsFunc(q.listeners, (*process).needsWatch) {
			keys = append(keys, s.key("queue:"+q.name))
		}
	}
	return keys
}

func (l *link) watch(keys []string, now time.Time) *watch {
	id := strings.Join(keys, "\x00")
	w := l.watches[id]
	if w == nil {
		w = &watch{keys: keys, touchedAt: now}
		l.watches[id] = w
	}
	if w.conn == nil && !now.Before(w.retryAt) {
		w.retryAt = now.Add(retryWatchAfter)
		w.failure = errors.New("too many sets of queues are watched")
		if len(l.watches) <= maxWatches {
			w.conn, w.checkedAt, w.failure = l.client.Conn(), time.Time{}, nil
		}
	}
	w.wantedAt = now
	return w
}

func (l *link) dropWatches(unwantedSince time.Time) {
	for id, w := range l.watches {
		if w.wantedAt.Before(unwantedSince) {
			w.release()
			delete(l.watches, id)
		}
	}
}

// check reads the bit and sets the watch again, in one round trip.
func (w *watch) check(ctx context.Context) (touched bool, err error) {
	pipe := w.conn.Pipeline()
	multi := pipe.Do(ctx, "multi")
	exec := pipe.Do(ctx, "exec")
	args := []any{"watch"}
	for _, key := range w.keys {
		args = append(args, key)
	}
	again := pipe.Do(ctx, args...)
	if err := transport.Send(ctx, pipe); err != nil && !w.checkedAt.IsZero() {
		return true, err
	}
	// Some proxies refuse by hanging up, so on the first try any error is a refusal.
	aborted := errors.Is(exec.Err(), redis.Nil)
	if multi.Err() != nil || again.Err() != nil || (exec.Err() != nil && !aborted) {
		w.release()
		w.failure = cmp.Or(multi.Err(), again.Err(), exec.Err())
		return true, ctx.Err()
	}
	return aborted || w.checkedAt.IsZero(), nil
}

func (w *watch) release() {
	if w.conn != nil {
		_ = w.conn.Close() // it fails only if closed already
		w.conn = nil
	}
}

// lastTouch returns the latest time at which a listener can have taken a job.
// working says whether the view's queues have a job waiting or running.
func (v *view) lastTouch(working bool, now time.Time) time.Time {
	w := v.watch
	unarmed := w.conn != nil && w.checkedAt.IsZero()
	// Without the bit, all that is left is to wait until zero has lasted two beats.
	if unarmed || (w.conn == nil && working) {
		w.touchedAt = now
	}
	last := w.touchedAt
	for _, q := range v.queues {
		if q.changedAt.After(last) && len(q.listeners) > 0 {
			last = q.changedAt
		}
	}
	return last
}
