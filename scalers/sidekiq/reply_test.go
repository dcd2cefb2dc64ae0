package sidekiq

import (
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2/server"

	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/internal/redis"
)

// answer has Redis give a raw reply to every use of a command.
func (r *rig) answer(command, reply string) {
	r.redis.Server().SetPreHook(func(peer *server.Peer, name string, _ ...string) bool {
		matches := strings.EqualFold(name, command)
		if matches {
			peer.WriteRaw(reply)
		}
		return matches
	})
}

// withWorkOfEachKind gives a read reason to send every command.
func (r *rig) withWorkOfEachKind() *rig {
	r.beat(r.start("a", "default"), "default")
	r.push("default", 1)
	r.schedule("schedule", "default", 0, 1)
	return r
}

func TestReplyThatDoesNotFitTheQuestionIsAnError(t *testing.T) {
	const anyError = ""
	badReply, tooLarge := redis.ErrBadReply.Error(), redis.ErrTooManyMembers.Error()
	for name, c := range map[string]struct{ command, reply, want string }{
		"too few fields":           {"hmget", "*1\r\n$1\r\nx\r\n", "1 fields in place of 3"},
		"no fields":                {"hmget", "*0\r\n", badReply},
		"too many fields":          {"hmget", "*4\r\n$-1\r\n$-1\r\n$-1\r\n$-1\r\n", badReply},
		"fields that are numbers":  {"hmget", "*3\r\n:1\r\n:1\r\n:1\r\n", badReply},
		"nil for fields":           {"hmget", "*-1\r\n", anyError},
		"a number for a set":       {"srandmember", ":0\r\n", anyError},
		"nil for a set":            {"srandmember", "$-1\r\n", anyError},
		"an array of 2^62":         {"srandmember", "*4611686018427387904\r\n", tooLarge},
		"500,000 processes":        {"srandmember", "*500000\r\n" + strings.Repeat("$1\r\nx\r\n", 500_000), tooLarge},
		"20,000 processes":         {"srandmember", "*20000\r\n" + strings.Repeat("$1\r\nx\r\n", 20_000), "more than 10000 members"},
		"an error of 10 MB":        {"srandmember", "-ERR " + strings.Repeat("x", 10_000_000) + "\r\n", badReply},
		"a negative length":        {"llen", ":-5\r\n", badReply},
		"an array for a length":    {"llen", "*0\r\n", anyError},
		"nil for a length":         {"llen", "$-1\r\n", anyError},
		"two replies for one":      {"srandmember", "*0\r\n*0\r\n", badReply},
		"a negative count":         {"zcount", ":-1\r\n", badReply},
		"more due jobs than asked": {"zrangebyscore", "*18\r\n" + strings.Repeat("$2\r\n{}\r\n$1\r\n1\r\n", 9), badReply},
		"a job for a score":        {"zrangebyscore", "*2\r\n$1\r\n1\r\n$6\r\nsecret\r\n", badReply},
		"a number for work":        {"hvals", ":0\r\n", anyError},
		"a server that is loading": {"llen", "-LOADING Redis is loading the dataset in memory\r\n", "LOADING"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t).withWorkOfEachKind()
			r.answer(c.command, c.reply)
			readings, err := r.source.Read(t.Context(), []scalers.Query{queues("default")})
			if err == nil {
				err = readings[0].Err
			}
			if err == nil {
				t.Fatalf("got %+v", readings[0])
			}
			if text := err.Error(); !strings.Contains(text, c.want) || len(text) > 1000 || strings.Contains(text, "secret") {
				t.Errorf("got %.2000s, want %q", text, c.want)
			}
		})
	}
}

func TestSentinelThatNamesNoAddressIsAnError(t *testing.T) {
	r := newRig(t)
	r.source.config.SentinelMaster = "jobs"
	r.answer("sentinel", "*1\r\n$4\r\nhost\r\n")
	if _, err := r.source.Read(t.Context(), []scalers.Query{queues("default")}); !errors.Is(err, redis.ErrBadReply) {
		t.Errorf("got %v", err)
	}
}

// FuzzAnyReplyToAnyCommand replaces the reply to the nth command of two reads.
func FuzzAnyReplyToAnyCommand(f *testing.F) {
	for n := range uint8(30) {
		f.Add(n, "*1\r\n$1\r\nx\r\n")
	}
	for _, reply := range []string{"*4611686018427387904\r\n", ":-1\r\n", "*2\r\n$4\r\nrole\r\n$7\r\nreplica\r\n", "*3\r\n$2\r\n{}\r\n$1\r\n9\r\n$-1\r\n"} {
		f.Add(uint8(8), reply)
	}
	r := newRig(f).withWorkOfEachKind()
	r.source.config.Dial = func(context.Context, string, string) (net.Conn, error) {
		ours, theirs := net.Pipe()
		r.redis.Server().ServeConn(theirs)
		return ours, nil
	}
	f.Fuzz(func(t *testing.T, n uint8, reply string) {
		var commands atomic.Int32
		r.redis.Server().SetPreHook(func(peer *server.Peer, _ string, _ ...string) bool {
			replace := commands.Add(1) == int32(n)
			if replace {
				peer.WriteRaw(reply)
			}
			return replace
		})
		source := New(r.source.config)
		defer source.Close()
		for range 2 {
			// A reply that is cut short leaves the source waiting.
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
			readings, _ := source.Read(ctx, []scalers.Query{{Pattern: regexp.MustCompile(".*")}})
			cancel()
			for _, reading := range readings {
				for _, q := range reading.Queues {
					if min(q.Waiting, q.Due, q.Running, reading.MaybeDue) < 0 {
						t.Errorf("negative counts: %+v", reading)
					}
				}
			}
		}
	})
}

func TestProcessesWithTooMuchInfoAreRefused(t *testing.T) {
	r := newRig(t)
	for i := range maxInfo/(50<<10) + 1 {
		r.start(fmt.Sprint(i), strings.Repeat("q", 50<<10))
	}
	for range 2 {
		if _, err := r.source.Read(t.Context(), []scalers.Query{queues("default")}); !errors.Is(err, errTooMuchInfo) {
			t.Fatalf("got %v", err)
		}
	}
}

func TestTooManyQueuesInAllFailOnlyLargeQueries(t *testing.T) {
	r := newRig(t)
	var large scalers.Query
	for i := range 1000 {
		large.Queues = append(large.Queues, fmt.Sprint(i))
	}
	const n = maxSelected/1000 + 1
	readings, err := r.source.Read(t.Context(), append(slices.Repeat([]scalers.Query{large}, n), queues("small")))
	r.must(err)
	if first, last, small := readings[0].Err, readings[n-1].Err, readings[n].Err; first != nil || !errors.Is(last, errTooManySelected) || small != nil {
		t.Errorf("errors: %v, %v and %v", first, last, small)
	}
}

func TestSetThatIsTooLargeIsNotAskedForAtEveryRead(t *testing.T) {
	for _, refused := range []string{"smembers", "srandmember"} {
		r := newRig(t)
		r.answer(refused, "-NOPERM no\r\n")
		for i := range maxProcesses + 1 {
			_, err := r.redis.SAdd("processes", fmt.Sprint(i))
			r.must(err)
		}
		for range 2 {
			if _, err := r.source.Read(t.Context(), []scalers.Query{queues("default")}); !errors.Is(err, redis.ErrTooManyMembers) {
				t.Fatalf("without %s: got %v", refused, err)
			}
			r.redis.Del("processes")
		}
		r.now = r.now.Add(time.Minute)
		r.expect(queues("default"), counts{})
	}
}
