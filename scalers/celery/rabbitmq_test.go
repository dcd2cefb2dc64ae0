package celery

import (
	"errors"
	"regexp"
	"testing"
	"time"

	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/rabbitmq"
)

func TestUnackedMessagesAreHeld(t *testing.T) {
	messages := scalers.Reading{Queues: []scalers.Queue{{Name: "celery", Waiting: 2, Running: 4}}}
	r := (&rabbitBroker{history: queueHistory{}}).interpret(messages, &queryState{}, epoch)
	expect(t, "queue", r.Queues[0], scalers.Queue{Name: "celery", Waiting: 2, Held: 4})
}

func TestAPatternLeavesOutCelerysOwnQueuesUnlessTheyAreNamed(t *testing.T) {
	all := regexp.MustCompile(".*")
	queries := []scalers.Query{
		{Pattern: all}, {Pattern: all, Exclude: regexp.MustCompile("(?i)^MAIL$"), Queues: []string{"celeryev.1234"}},
	}
	for i, q := range queries {
		queries[i].Exclude = withOwnQueues(q)
	}
	for queue, want := range map[string][2]bool{
		"celery": {true, true}, "celery@a.dq2": {true, true}, "mail": {true, false}, "celeryev.1234": {false, true},
		"busyhold.ABC": {}, "celery@a.celery.pidbox": {}, "celery_delayed_27": {}, "0b0c7e5a-3f1d-3c55-9d0e-1a2b3c4d5e6f": {},
	} {
		expect(t, queue, [2]bool{queries[0].Selects(queue), queries[1].Selects(queue)}, want)
	}
}

func TestOnlyAConsumerOfTheQueuesShowsAWorker(t *testing.T) {
	for queue, want := range map[string]bool{"celery": true, "mail": false} {
		consumers := scalers.NewRoster([]*scalers.Worker{{Taking: true, Pools: []scalers.Pool{{Queues: []string{queue}}}}})
		r := (&rabbitBroker{history: queueHistory{}}).interpret(scalers.Reading{Queues: []scalers.Queue{{Name: "celery"}}, Roster: consumers}, &queryState{}, epoch)
		expect(t, queue, !r.servedAt.IsZero(), want)
	}
}

func TestATakeCountsBeforeItsConsumerIsListed(t *testing.T) {
	b := &rabbitBroker{history: queueHistory{}}
	servedAt := func(waiting int, now time.Time) time.Time {
		return b.interpret(scalers.Reading{Queues: []scalers.Queue{{Name: "celery", Waiting: waiting}}}, &queryState{}, now).servedAt
	}
	taken := epoch.Add(time.Second)
	expect(t, "while it waits", servedAt(1, epoch), time.Time{})
	expect(t, "once it has left the queue", servedAt(0, taken), taken)
	expect(t, "if no consumer ever shows", servedAt(0, taken.Add(consumerShows+time.Second)), time.Time{})
}

func TestTheLastTakeOfAQueryNeverGoesBack(t *testing.T) {
	b, state := &rabbitBroker{history: queueHistory{}}, &queryState{}
	b.interpret(scalers.Reading{LastTake: epoch}, state, epoch)
	expect(t, "last take", b.interpret(scalers.Reading{LastTake: epoch.Add(-time.Minute)}, state, epoch).LastTake, epoch)
}

func TestTheManagementAPIAloneIsRefused(t *testing.T) {
	source := OnRabbitMQ(rabbitmq.Config{ManagementURL: "http://127.0.0.1:1"})
	_, err := source.Read(t.Context(), []scalers.Query{{Queues: []string{"celery"}}})
	expect(t, "refused", errors.Is(err, errNoAMQP), true)
	must(t, source.Close())
}
