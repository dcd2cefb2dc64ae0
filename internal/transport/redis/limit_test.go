package redis

import (
	"errors"
	"io"
	"net"
	"testing"
)

// An endless connection takes anything, and never stops answering.
type endless struct{ net.Conn }

func (endless) Read(p []byte) (int, error)  { return len(p), nil }
func (endless) Write(p []byte) (int, error) { return len(p), nil }

func TestEachReplyIsLimitedByItself(t *testing.T) {
	conn := &limitedConn{Conn: endless{}}
	for range 2 {
		if _, err := io.WriteString(conn, "request"); err != nil {
			t.Fatal(err)
		}
		if _, err := io.CopyN(io.Discard, conn, maxReply); err != nil {
			t.Fatalf("a reply at the limit gave %v", err)
		}
	}
	if _, err := io.CopyN(io.Discard, conn, 1<<20); !errors.Is(err, ErrLongReply) {
		t.Errorf("a reply past the limit gave %v", err)
	}
}
