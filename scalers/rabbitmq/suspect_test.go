package rabbitmq

import (
	"strings"
	"testing"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

func suspects(words string) condition {
	return func(s scalers.Snapshot) bool { return strings.Contains(s.Suspect, words) }
}

func TestAQueueInTheWrongCaseNamesTheOneThatExists(t *testing.T) {
	eachSize(t, func(r *rig) {
		r.declare(classic, "Orders")
		r.within(time.Minute, fails(`but "Orders" does`), named("orders"))
		r.next(suspects(`but "Orders" does`), orEmpty("orders"))
	})
}

func TestWakingForAQueueThatIsDeletedAgainIsWarnedOf(t *testing.T) {
	eachSize(t, func(r *rig) {
		wake := scalers.Query{Queues: []string{"a"}, Missing: scalers.MissingWakes}
		unsuspected := func(s scalers.Snapshot) bool { return s.Suspect == "" }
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
		query := scalers.Query{Queues: []string{"celry"}, Missing: scalers.MissingIsSuspect}
		r.within(time.Minute, suspects(`"celry" does not exist`), query)
		r.declare(classic, "celry")
		r.within(time.Minute, func(s scalers.Snapshot) bool { return s.Err == nil && s.Suspect == "" }, query)
	})
}
