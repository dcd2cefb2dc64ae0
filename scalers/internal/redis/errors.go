package redis

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	goredis "github.com/redis/go-redis/v9"
)

// The causes that errors from this package and from [Explain] may wrap.
var (
	ErrNoPassword         = errors.New("a password is needed, and none was given")
	ErrNoSentinelPassword = errors.New("the Sentinel needs a password, and none was given")
	ErrWrongPassword      = errors.New("wrong username or password")
	ErrNoRight            = errors.New("the Redis user lacks a right that busyhold needs")
	ErrCluster            = errors.New("this is a Redis Cluster, which is not supported")
	ErrWebServer          = errors.New("a web server answered, not Redis")
	ErrNoAnswer           = errors.New("no answer from Redis in time")
	ErrBadReply           = errors.New("a reply from Redis does not fit the question")
	ErrLongReply          = fmt.Errorf("a reply from Redis is over the limit of %d MiB", maxReply>>20)
	ErrAbandoned          = errors.New("a reply from Redis was too large to wait for")
	ErrTooManyMembers     = errors.New("the set is too large to read")
	ErrNotCurrent         = errors.New("this Redis may be out of date")
)

// Explain puts the likely cause in front of an error from Redis.
func Explain(ctx context.Context, err error) error {
	_, moved := goredis.IsMovedError(err)
	switch {
	case errors.Is(err, ErrNoSentinelPassword):
		return err
	case says(err, "WRONGPASS"), says(err, "invalid password"):
		return fmt.Errorf("%w: %w", ErrWrongPassword, err)
	case says(err, "NOAUTH"):
		return fmt.Errorf("%w: %w", ErrNoPassword, err)
	case goredis.IsPermissionError(err):
		return fmt.Errorf("%w: %w", ErrNoRight, err)
	case moved:
		return fmt.Errorf("%w: %w", ErrCluster, err)
	case ctx.Err() != nil:
		return fmt.Errorf("%w: %w", ErrNoAnswer, ctx.Err())
	}
	return err
}

// says looks for Redis's own words: go-redis has one type for all errors of authentication.
func says(err error, words string) bool { return strings.Contains(err.Error(), words) }

// answered reports whether err is Redis's own answer, not a failure to get one.
func answered(err error) bool {
	_, ok := errors.AsType[goredis.Error](err)
	return ok
}

// Refusal reports whether Redis turned a command down, for a reason other than what its key holds.
func Refusal(err error) bool { return answered(err) && !errors.Is(err, goredis.Nil) && !WrongType(err) }

// WrongType reports whether a key held another type than the command reads.
func WrongType(err error) bool { return goredis.HasErrorPrefix(err, "WRONGTYPE") }

// withoutContent replaces an error that quotes the reply, which may hold a job's arguments.
func withoutContent(err error) error {
	if _, ok := errors.AsType[*strconv.NumError](err); ok {
		return fmt.Errorf("%w: text in place of a number", ErrBadReply)
	}
	return err
}
