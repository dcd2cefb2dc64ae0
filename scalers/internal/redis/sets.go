package redis

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

// retryLargeSetAfter is how long a set that was too large is not asked for again.
const retryLargeSetAfter = 10 * time.Second

// A Set is a request for the members of a set, and then its answer.
type Set struct {
	Key string
	// Limit is the most members that it may have.
	Limit int

	Members []string
	// Err is Redis's refusal, or wraps [ErrTooManyMembers].
	Err error
}

// ReadSets reads the sets, and sends the commands that are in pipe with them.
// It fails only if Redis could not be talked to.
//
// SRANDMEMBER gives a whole set that is within a limit, and never more than the
// limit. A user without that right gets SMEMBERS, which has no such bound.
func (l *Link) ReadSets(ctx context.Context, pipe goredis.Pipeliner, sets ...*Set) error {
	if !l.BoundsSets() {
		return l.askSets(ctx, pipe, sets, false)
	}
	if err := l.askSets(ctx, pipe, sets, true); err != nil {
		return err
	}
	var refusedSets []*Set
	for _, set := range sets {
		if Refusal(set.Err) {
			refusedSets = append(refusedSets, set)
		}
	}
	if err := l.askSets(ctx, pipe, refusedSets, false); err != nil {
		return err
	}
	for _, set := range refusedSets {
		// If both commands were refused, it was for the key.
		if !Refusal(set.Err) {
			l.NoteRefusal("srandmember")
		}
	}
	return nil
}

// BoundsSets is false once Redis has refused the command by which [Link.ReadSets] bounds a reply.
func (l *Link) BoundsSets() bool { return !l.Refuses("srandmember") }

func (l *Link) askSets(ctx context.Context, pipe goredis.Pipeliner, sets []*Set, bounded bool) error {
	now := l.now()
	maps.DeleteFunc(l.largeSets, func(_ string, at time.Time) bool { return now.Sub(at) >= retryLargeSetAfter })
	replies := map[*Set]*goredis.StringSliceCmd{}
	for _, set := range sets {
		_, isLarge := l.largeSets[set.Key]
		switch {
		case isLarge:
			set.Members, set.Err = nil, set.tooLarge()
		case bounded:
			replies[set] = pipe.SRandMemberN(ctx, set.Key, int64(set.Limit)+1)
		default:
			replies[set] = pipe.SMembers(ctx, set.Key)
		}
	}
	err := Send(ctx, pipe)
	overlong := errors.Is(err, ErrLongReply)
	if err != nil && !overlong {
		return err
	}
	if overlong {
		l.dropReply()
	}
	for set, reply := range replies {
		set.Members, set.Err = reply.Result()
		if overlong || len(set.Members) > set.Limit {
			set.Members, set.Err, l.largeSets[set.Key] = nil, set.tooLarge(), now
		}
	}
	return nil
}

func (s *Set) tooLarge() error {
	return fmt.Errorf("%w: more than %d members, or %d MiB", ErrTooManyMembers, s.Limit, maxReply>>20)
}
