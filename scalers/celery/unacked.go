package celery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"unique"

	"github.com/busyhold/busyhold/scalers/internal/redis"
)

const (
	// unackedPage is how many held tasks one read looks at. More are counted over several reads.
	unackedPage = 1000
	// Past maxRemembered held tasks, only the first of each route is, up to maxQueues more.
	maxRemembered = 100_000
)

// unacked counts the tasks that workers hold, by route. Redis has them all in
// one hash, and an index of their tags. Each is read once, for the route at its end.
type unacked struct {
	hash, index string

	// byRoute has no zeros. It is complete once the index has been swept to its end.
	byRoute  map[route]int
	complete bool

	seed  maphash.Seed
	tasks map[uint64]heldTask // by the hash of their tag
	// sweep numbers the passes over the index, and cursor is where the present one goes on.
	sweep  int
	cursor uint64
	// unread are the tags of the last page that are not in tasks yet. batch is how many to ask for at once.
	unread []string
	batch  int
}

type heldTask struct {
	route unique.Handle[route]
	// sweep is the last that saw it.
	sweep int
}

func newUnacked(prefix string) *unacked {
	return &unacked{
		hash: prefix + "unacked", index: prefix + "unacked_index",
		byRoute: map[route]int{}, seed: maphash.MakeSeed(), tasks: map[uint64]heldTask{}, batch: unackedPage,
	}
}

// read takes the sweep one page further.
func (u *unacked) read(ctx context.Context, link *redis.Link) error {
	if len(u.unread) == 0 {
		if err := u.readPage(ctx, link); err != nil {
			return fmt.Errorf("reading %s: %w", u.index, err)
		}
	}
	if len(u.unread) > 0 {
		if err := u.readTasks(ctx, link); err != nil {
			return fmt.Errorf("reading %s: %w", u.hash, err)
		}
	}
	if u.cursor == 0 && len(u.unread) == 0 {
		u.endSweep()
	}
	return nil
}

func (u *unacked) readPage(ctx context.Context, link *redis.Link) error {
	pipe := link.Pipeline()
	page := pipe.ZScan(ctx, u.index, u.cursor, "", unackedPage)
	if err := cmp.Or(redis.Send(ctx, pipe), page.Err()); err != nil {
		return err
	}
	var tagsAndScores []string
	tagsAndScores, u.cursor = page.Val()
	for pair := range slices.Chunk(tagsAndScores, 2) {
		id := maphash.String(u.seed, pair[0])
		if task, known := u.tasks[id]; known {
			u.tasks[id] = heldTask{task.route, u.sweep}
		} else {
			u.unread = append(u.unread, pair[0])
		}
	}
	return nil
}

func (u *unacked) readTasks(ctx context.Context, link *redis.Link) error {
	tags := u.unread[:min(u.batch, len(u.unread))]
	pipe := link.Pipeline()
	entries := pipe.HMGet(ctx, u.hash, tags...)
	_, err := link.SendLarge(ctx, pipe, keepTail)
	switch tooLarge := errors.Is(err, redis.ErrAbandoned); {
	case tooLarge && len(tags) > 1:
		u.batch = max(1, len(tags)/8)
		return nil
	case tooLarge:
		// It would hold up every sweep, so it counts for no queue.
		u.remember(tags[0], route{})
	case err != nil || entries.Err() != nil:
		return cmp.Or(err, entries.Err())
	case len(entries.Val()) != len(tags):
		return redis.ErrBadReply
	default:
		for i, entry := range entries.Val() {
			// One that has been acknowledged meanwhile is nil.
			if text, ok := entry.(string); ok {
				u.remember(tags[i], parseRoute(text))
			}
		}
		u.batch = min(2*u.batch, 2*unackedPage)
	}
	u.unread = u.unread[len(tags):]
	return nil
}

func (u *unacked) remember(tag string, r route) {
	room := maxRemembered
	if u.byRoute[r] == 0 {
		room += maxQueues
	}
	id := maphash.String(u.seed, tag)
	if _, known := u.tasks[id]; known || len(u.tasks) >= room {
		return
	}
	u.tasks[id] = heldTask{unique.Make(r), u.sweep}
	u.byRoute[r]++
}

// endSweep forgets the tasks that the sweep did not see.
func (u *unacked) endSweep() {
	maps.DeleteFunc(u.tasks, func(_ uint64, task heldTask) bool {
		if task.sweep != u.sweep {
			u.byRoute[task.route.Value()]--
		}
		return task.sweep != u.sweep
	})
	maps.DeleteFunc(u.byRoute, func(_ route, count int) bool { return count == 0 })
	u.sweep++
	u.complete = true
}
