package sidekiq

import (
	"context"
	"maps"
	"slices"

	goredis "github.com/redis/go-redis/v9"

	"github.com/busyhold/busyhold/scalers/internal/redis"
)

// maxWorkBytes is how much of one work hash is read in pages. Its other jobs are counted from `busy`.
const maxWorkBytes = 64 << 20

// batchesOf groups the processes so that each group runs at most so many jobs, or is one process.
func batchesOf(processes []*process, jobs int) (batches [][]*process) {
	room := 0
	for _, p := range processes {
		if len(batches) == 0 || p.busy > room || len(batches[len(batches)-1]) == redis.MaxJobsAtOnce {
			batches, room = append(batches, nil), jobs
		}
		batches[len(batches)-1] = append(batches[len(batches)-1], p)
		room -= p.busy
	}
	return batches
}

// fetchWork returns the entries of each process's work hash, and how many bytes they took.
// A hash that may not be read has none, which leaves its jobs counted by `busy` alone.
func (s *source) fetchWork(ctx context.Context, batch []*process, atOnce int) (entries [][]string, received int, err error) {
	entries = make([][]string, len(batch))
	if batch[0].busy > atOnce && !s.link.Refuses("hscan") {
		entries[0], received, err = s.scanWork(ctx, batch[0], atOnce)
		if !redis.Refusal(err) {
			return entries, received, err
		}
		s.link.NoteRefusal("hscan")
	}
	if s.cannotReadWork(batch[0]) {
		return entries, 0, nil
	}

	pipe, replies := s.link.Pipeline(), make([][]*goredis.StringSliceCmd, len(batch))
	for i, p := range batch {
		for _, key := range s.workKeys(p) {
			replies[i] = append(replies[i], pipe.HVals(ctx, key))
		}
	}
	received, err = s.link.SendLarge(ctx, pipe, summarizeJob)
	for i := range batch {
		for _, reply := range replies[i] {
			entries[i] = append(entries[i], reply.Val()...)
		}
	}
	return entries, received, err
}

// cannotReadWork reports whether the process runs too many jobs for one request, and Redis will not give them in pages.
func (s *source) cannotReadWork(p *process) bool {
	return p.busy > redis.MaxJobsAtOnce && s.link.Refuses("hscan")
}

// scanWork reads a work hash in pages of so many jobs, as far as time and bandwidth allow.
func (s *source) scanWork(ctx context.Context, p *process, page int) (entries []string, received int, err error) {
	start, byThread := s.now(), map[string]string{}
	keys, cursor := s.workKeys(p), uint64(0)
	for len(keys) > 0 && received < maxWorkBytes && s.now().Sub(start) < largeReadsFor {
		pipe := s.link.Pipeline()
		reply := pipe.HScan(ctx, keys[0], cursor, "", int64(page))
		size, err := s.link.SendLarge(ctx, pipe, summarizeJob)
		received += size
		if err != nil {
			return nil, received, err
		}
		if redis.Refusal(reply.Err()) {
			return nil, received, reply.Err()
		}
		var pairs []string
		if pairs, cursor = reply.Val(); cursor == 0 {
			keys = keys[1:]
		}
		for pair := range slices.Chunk(pairs, 2) {
			byThread[pair[0]] = pair[len(pair)-1]
		}
	}
	return slices.Collect(maps.Values(byThread)), received, nil
}
