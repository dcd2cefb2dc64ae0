package celery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/internal/redis"
)

const (
	// maxQueues bounds the queues of all the triggers on one Redis.
	maxQueues = 5000
	// Up to fewQueues, all the lists of each are watched. With more, that would
	// cost Redis too much, and only those of Celery's default priorities are.
	fewQueues = 25
)

// prioritySuffixes end the names of a queue's lists. Celery's defaults come
// first, then the other steps, and then the separator that its manual suggests.
var prioritySuffixes = func() []string {
	suffixes := []string{""}
	for _, sep := range []string{separator, ":"} {
		for _, step := range []int{3, 6, 9, 1, 2, 4, 5, 7, 8} {
			suffixes = append(suffixes, sep+strconv.Itoa(step))
		}
	}
	return suffixes
}()

const defaultPriorities = 4

var (
	errTooManyQueues = fmt.Errorf("the triggers on this Redis name more than %d queues", maxQueues)
	errNotAList      = errors.New("its key is not a list; check queues, keyPrefix and the database")
)

// queueLists are the lists in which one queue's tasks wait, one for each priority.
type queueLists struct {
	keys     []string
	wantedAt time.Time

	length int
	err    error
}

// selectLists returns those of each queue that the queries name, once.
func (b *redisBroker) selectLists(queries []scalers.Query) ([]*queueLists, error) {
	now := b.now()
	maps.DeleteFunc(b.lists, func(_ string, q *queueLists) bool { return now.Sub(q.wantedAt) > forgetQueueAfter })
	selected := map[*queueLists]bool{}
	for _, query := range queries {
		for _, name := range query.Queues {
			if b.lists[name] == nil && len(b.lists) == maxQueues {
				return nil, errTooManyQueues
			}
			if b.lists[name] == nil {
				b.lists[name] = newQueueLists(b.config.KeyPrefix + name)
			}
			b.lists[name].wantedAt, selected[b.lists[name]] = now, true
		}
	}
	return slices.Collect(maps.Keys(selected)), nil
}

func newQueueLists(key string) *queueLists {
	q := &queueLists{}
	for _, suffix := range prioritySuffixes {
		q.keys = append(q.keys, key+suffix)
	}
	return q
}

// watchLists returns a watch for each query, or nil for one that names no queue.
func (b *redisBroker) watchLists(queries []scalers.Query) []*redis.Watch {
	priorities := len(prioritySuffixes)
	if len(b.lists) > fewQueues {
		priorities = defaultPriorities
	}
	watches := make([]*redis.Watch, len(queries))
	for i, query := range queries {
		var keys []string
		for _, name := range query.Queues {
			keys = append(keys, b.lists[name].keys[:priorities]...)
		}
		if len(keys) > 0 {
			watches[i] = b.link.Watch(keys)
		}
	}
	return watches
}

// checkWatches leaves the other queries' watches alone in a refresh between two polls.
func (b *redisBroker) checkWatches(ctx context.Context, queries []scalers.Query, watches []*redis.Watch) error {
	if isPoll := slices.ContainsFunc(queries, func(q scalers.Query) bool { return !q.Fresh }); isPoll {
		return b.link.CheckWatches(ctx)
	}
	return b.link.CheckSomeWatches(ctx, watches)
}

// readLengths counts the tasks in each queue. Most have no priorities, which one command shows.
func readLengths(ctx context.Context, link *redis.Link, queues []*queueLists) error {
	pipe := link.Pipeline()
	plain, others := make([]*goredis.IntCmd, len(queues)), make([]*goredis.IntCmd, len(queues))
	for i, q := range queues {
		plain[i], others[i] = pipe.LLen(ctx, q.keys[0]), pipe.Exists(ctx, q.keys[1:]...)
	}
	if err := redis.Send(ctx, pipe); err != nil {
		return err
	}

	byPriority := map[*queueLists][]*goredis.IntCmd{}
	for i, q := range queues {
		q.length, q.err = 0, nil
		q.add(ctx, plain[i])
		if redis.WrongType(plain[i].Err()) {
			q.err = errNotAList
		}
		// Without the right to EXISTS, each list is asked.
		if q.err == nil && (others[i].Val() > 0 || others[i].Err() != nil) {
			for _, key := range q.keys[1:] {
				byPriority[q] = append(byPriority[q], pipe.LLen(ctx, key))
			}
		}
	}
	if err := redis.Send(ctx, pipe); err != nil {
		return err
	}
	for q, lengths := range byPriority {
		for _, length := range lengths {
			q.add(ctx, length)
		}
	}
	return nil
}

// add takes in a reply to LLEN. A key of another type only happens to have a priority's name.
func (q *queueLists) add(ctx context.Context, length *goredis.IntCmd) {
	const longest = 1 << 32 // of a list in Redis
	if err := length.Err(); err != nil && !redis.WrongType(err) {
		q.err = redis.Explain(ctx, err)
	}
	q.length += int(min(max(0, length.Val()), longest))
}
