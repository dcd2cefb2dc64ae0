package trigger

import (
	"cmp"
	"time"
)

// A WaitLimit is how long a job may wait before it starts. The zero value sets none.
type WaitLimit struct {
	Default time.Duration
	// ByQueue holds the exceptions.
	ByQueue map[string]time.Duration
}

// IsSet reports whether there is a limit.
func (l WaitLimit) IsSet() bool { return l.Default > 0 }

// For returns the limit of the named queue.
func (l WaitLimit) For(queue string) time.Duration { return cmp.Or(l.ByQueue[queue], l.Default) }
