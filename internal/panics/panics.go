// Package panics turns a panic into an error, so that a bug met while serving
// one broker or workload does not end the process for all the others.
package panics

import (
	"fmt"
	"log/slog"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// A Catcher logs the stack of the panics that it catches, at most once a
// minute, because the same panic tends to return with every poll.
type Catcher struct {
	log       *slog.Logger
	sometimes rate.Sometimes
}

// NewCatcher returns a catcher that is safe for concurrent use.
func NewCatcher(log *slog.Logger) *Catcher {
	return &Catcher{log: log, sometimes: rate.Sometimes{Interval: time.Minute}}
}

// Catch calls f, and returns an error if it panics.
func (c *Catcher) Catch(f func()) (err error) {
	defer func() {
		value := recover()
		if value == nil {
			return
		}
		// Only the runtime's own messages are sure to hold no password and no job's arguments.
		cause := fmt.Sprintf("a panic of type %T", value)
		if fault, ok := value.(runtime.Error); ok {
			cause = fault.Error()
		}
		err = fmt.Errorf("a bug in busyhold (%s); its log has the stack to report", cause)
		c.sometimes.Do(func() { c.log.Error("recovered from a panic", "cause", cause, "stack", string(debug.Stack())) })
	}()
	f()
	return nil
}

var byDefault = sync.OnceValue(func() *Catcher { return NewCatcher(slog.Default()) })

// Catch is [Catcher.Catch] for code that has no log of its own.
func Catch(f func()) error { return byDefault().Catch(f) }
