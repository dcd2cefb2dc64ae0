package rabbitmq

import (
	"testing"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

func TestWakingForAQueueThatIsDeletedAgainIsWarnedOf(t *testing.T) {
	eachSize(t, func(r *rig) {
		wake := scalers.Query{Queues: []string{"a"}, Missing: scalers.MissingWakes}
		unsuspected := func(s scalers.Reading) bool { return s.Problem(scalers.SuspectQueue) == "" }
		r.throughout(3*time.Second, unsuspected, wake)
		r.declare(classic, "a")
		r.throughout(3*time.Second, unsuspected, wake)
		r.with(func() { delete(r.queues, "a") })
		r.within(3*time.Second, suspects("auto-delete"), wake)
		r.declare(classic, "a")
		r.throughout(3*time.Second, suspects("auto-delete"), wake)
		r.next(unsuspected, orEmpty("a"))
	})
}

func TestAMissingQueueIsSuspectUntilItIsDeclared(t *testing.T) {
	eachSize(t, func(r *rig) {
		query := orEmpty("celry")
		r.within(time.Minute, suspects(`"celry" does not exist`), query)
		r.declare(classic, "celry")
		r.within(time.Minute, func(s scalers.Reading) bool { return s.Err == nil && s.Problem(scalers.SuspectQueue) == "" }, query)
	})
}
