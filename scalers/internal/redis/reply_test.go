package redis

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"testing/iotest"
)

// A canned connection takes any request, and answers from a reader.
type canned struct {
	net.Conn
	reply io.Reader
}

func (c canned) Read(p []byte) (int, error) { return c.reply.Read(p) }
func (canned) Write(p []byte) (int, error)  { return len(p), nil }

func guarded(reply io.Reader, summarize Summarizer) *guardedConn {
	return newGuardedConn(canned{reply: reply}, &replyLimits{summarize: summarize})
}

func bulk(text string) string { return fmt.Sprintf("$%d\r\n%s\r\n", len(text), text) }

func TestAbsurdReplyIsRefusedBeforeItIsPassedOn(t *testing.T) {
	for name, c := range map[string]struct {
		reply string
		want  error
	}{
		"an array of 2^62":       {"*4611686018427387904\r\n", ErrLongReply},
		"a string of 2^62":       {"$4611686018427387904\r\n", ErrLongReply},
		"500,000 members":        {"*500000\r\n", ErrLongReply},
		"a string of 5 MiB":      {"$5242880\r\n", ErrLongReply},
		"a length past 2^64":     {"*99999999999999999999\r\n", ErrBadReply},
		"a negative length":      {"$-2\r\n", ErrBadReply},
		"an error of 10 MB":      {"-ERR " + strings.Repeat("x", 10_000_000) + "\r\n", ErrBadReply},
		"a map, which is RESP3":  {"%4611686018427387904\r\n", ErrBadReply},
		"a line without its end": {":1\n", ErrBadReply},
		"endless nesting":        {strings.Repeat("*1\r\n", 1_000_000), ErrBadReply},
		"a web server":           {"HTTP/1.1 400 Bad Request\r\n", ErrWebServer},
	} {
		t.Run(name, func(t *testing.T) {
			passed, err := io.ReadAll(guarded(strings.NewReader(c.reply), nil))
			if !errors.Is(err, c.want) || len(err.Error()) > 2*maxErrorText {
				t.Errorf("got %.1000v, want %v", err, c.want)
			}
			if len(passed) > 4*maxNesting || len(passed) >= len(c.reply) {
				t.Errorf("%d bytes were passed on", len(passed))
			}
		})
	}
}

func TestEachRequestHasTheWholeLimit(t *testing.T) {
	reply := bulk(strings.Repeat("x", maxReply*3/4))
	conn := guarded(io.MultiReader(strings.NewReader(reply), strings.NewReader(reply), strings.NewReader(reply)), nil)
	for range 2 {
		if _, err := io.WriteString(conn, "request"); err != nil {
			t.Fatal(err)
		}
		if _, err := io.CopyN(io.Discard, conn, int64(len(reply))); err != nil {
			t.Fatalf("a reply within the limit gave %v", err)
		}
	}
	if _, err := io.ReadAll(conn); !errors.Is(err, ErrLongReply) {
		t.Errorf("a second reply to one request gave %v", err)
	}
}

func TestSurplusReplyIsNotTakenForTheNextAnswer(t *testing.T) {
	conn := guarded(strings.NewReader(":5\r\n:0\r\n"), nil)
	if _, err := conn.Read(make([]byte, 100)); err != nil {
		t.Fatal(err)
	}
	if _, err := io.WriteString(conn, "request"); !errors.Is(err, ErrBadReply) {
		t.Errorf("got %v", err)
	}
}

func TestLongStringsAndErrorsAreShortened(t *testing.T) {
	firstFour := func(long io.Reader) []byte {
		start, _ := io.ReadAll(io.LimitReader(long, 4))
		return start
	}
	reply := "*2\r\n" + bulk("long"+strings.Repeat("x", 2*maxReply)) + bulk("short") + "-ERR " + strings.Repeat("x", 1000) + "\r\n"
	want := "*2\r\n" + bulk("long") + bulk("short") + "-ERR " + strings.Repeat("x", maxErrorText-7) + "...\r\n"
	if got, err := io.ReadAll(guarded(strings.NewReader(reply), firstFour)); err != nil || string(got) != want {
		t.Errorf("got %.1000q, %v", got, err)
	}
}

func FuzzGuardPassesOnOnlyWhatCameHoweverItIsSplit(f *testing.F) {
	f.Add([]byte("*3\r\n$1\r\na\r\n$-1\r\n*1\r\n:5\r\n+OK\r\n-ERR no\r\n"))
	f.Add([]byte("*4611686018427387904\r\n"))
	f.Fuzz(func(t *testing.T, reply []byte) {
		whole, _ := io.ReadAll(guarded(bytes.NewReader(reply), nil))
		split, _ := io.ReadAll(guarded(iotest.OneByteReader(bytes.NewReader(reply)), nil))
		shortened := bytes.Contains(whole, []byte("...\r\n"))
		if !bytes.Equal(whole, split) || (!shortened && !bytes.HasPrefix(reply, whole)) {
			t.Errorf("%q became %q whole, and %q split", reply, whole, split)
		}
	})
}
