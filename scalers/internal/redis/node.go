package redis

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

const checkRoleEvery = time.Second

// A node is what a link has learned about the server itself.
type node struct {
	roleCheckedAt time.Time
	wasMaster     bool
	// unverified is set for a replica that does not say whether it still follows its master.
	unverified bool
}

// CheckCurrent returns [ErrNotCurrent] if the server no longer gets the writes
// that go to the master. A new link may reach the right server.
func (l *Link) CheckCurrent(ctx context.Context) error {
	n, now := &l.node, l.now()
	if now.Sub(n.roleCheckedAt) < checkRoleEvery {
		return nil
	}
	n.roleCheckedAt = now
	if l.sentinel != nil {
		if err := l.sentinel.checkMaster(ctx, now); err != nil {
			return err
		}
	}

	// HELLO needs no right, so INFO is asked only where that is not enough.
	role, err := l.roleFromHello(ctx)
	if err != nil {
		return err
	}
	var replication info
	if role != "master" {
		if replication, err = l.info(ctx, "replication"); err != nil {
			return err
		}
	}
	isReplica := role == "replica" || replication.field("role") == "slave"
	status := replication.field("master_link_status")
	n.unverified = isReplica && status == ""

	switch {
	case !isReplica:
		n.wasMaster = true
	case n.wasMaster || l.sentinel != nil:
		return fmt.Errorf("%w: it was the master, and is now a replica", ErrNotCurrent)
	case status != "" && status != "up":
		return fmt.Errorf("%w: it is a replica that has lost its master; use the master's address, or Sentinel", ErrNotCurrent)
	}
	return nil
}

// UnverifiedReplica reports whether the last [Link.CheckCurrent] found a
// replica, and was not allowed to ask whether it still follows its master.
func (l *Link) UnverifiedReplica() bool { return l.node.unverified }

// roleFromHello returns "master", "replica", or "" if the server does not say.
func (l *Link) roleFromHello(ctx context.Context) (string, error) {
	if l.Refuses("hello") {
		return "", nil
	}
	pipe := l.Pipeline()
	hello := pipe.Do(ctx, "hello", 2)
	if err := Send(ctx, pipe); err != nil {
		return "", err
	}
	if hello.Err() != nil {
		l.NoteRefusal("hello")
	}
	fields, _ := hello.Slice()
	for pair := range slices.Chunk(fields, 2) {
		if name, _ := pair[0].(string); name == "role" {
			role, _ := pair[len(pair)-1].(string)
			return role, nil
		}
	}
	return "", nil
}

// info is the text of a section of INFO, or empty if the server refuses to give it.
type info string

func (l *Link) info(ctx context.Context, section string) (info, error) {
	if l.Refuses("info") {
		return "", nil
	}
	pipe := l.Pipeline()
	reply := pipe.Info(ctx, section)
	if err := Send(ctx, pipe); err != nil {
		return "", err
	}
	if reply.Err() != nil {
		l.NoteRefusal("info")
	}
	return info(reply.Val()), nil
}

func (i info) field(name string) string {
	_, rest, _ := strings.Cut(string(i), "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

func (i info) number(name string) float64 {
	n, _ := strconv.ParseFloat(i.field(name), 64)
	return n
}
