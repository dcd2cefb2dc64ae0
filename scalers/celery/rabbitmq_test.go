package celery

import (
	"errors"
	"testing"
	"time"

	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/rabbitmq"
)

func TestUnackedMessagesAreHeldAndCelerysOwnQueuesAreLeftOut(t *testing.T) {
	messages := scalers.Snapshot{Queues: []scalers.Queue{
		{Name: "busyhold.ABC", Running: 9}, {Name: "celery", Waiting: 2, Running: 4},
		{Name: "celery@a.celery.pidbox", Waiting: 1}, {Name: "celeryev.1234", Waiting: 7},
	}}
	r := (&rabbitBroker{history: queueHistory{}}).interpret(&messages, scalers.Query{}, epoch)
	expect(t, "queues", len(r.Queues), 1)
	expect(t, "queue", r.Queues[0], scalers.Queue{Name: "celery", Waiting: 2, Held: 4})
}

func TestAConsumerMayTakeATaskWithNoSign(t *testing.T) {
	b, now := &rabbitBroker{history: queueHistory{}}, epoch
	read := func(messages scalers.Snapshot) activity {
		now, messages.Queues = now.Add(time.Second), []scalers.Queue{{Name: "celery"}}
		return b.interpret(&messages, scalers.Query{}, now).activity
	}
	firstLook := read(scalers.Snapshot{}).takenAt
	expect(t, "no consumer", read(scalers.Snapshot{}), activity{takenAt: firstLook})

	consumers := []scalers.Worker{{Listening: true}}
	got := read(scalers.Snapshot{Workers: consumers})
	expect(t, "a consumer", got, activity{takenAt: firstLook, openAt: now, consumedAt: firstLook})
	got = read(scalers.Snapshot{Untraced: "no tag"})
	expect(t, "consumers cannot be seen", got, activity{takenAt: firstLook, openAt: now})
	got = read(scalers.Snapshot{Workers: consumers, Unsure: true})
	expect(t, "the counters show deliveries", got, activity{takenAt: now, openAt: now, consumedAt: now})
}

func TestATakeCountsBeforeItsConsumerIsListed(t *testing.T) {
	b := &rabbitBroker{history: queueHistory{}}
	consumedAt := func(waiting int, now time.Time) time.Time {
		return b.interpret(&scalers.Snapshot{Queues: []scalers.Queue{{Name: "celery", Waiting: waiting}}}, scalers.Query{}, now).consumedAt
	}
	taken := epoch.Add(time.Second)
	expect(t, "while it waits", consumedAt(1, epoch), time.Time{})
	expect(t, "once it has left the queue", consumedAt(0, taken), taken)
	expect(t, "if no consumer ever shows", consumedAt(0, taken.Add(consumerShows+time.Second)), time.Time{})
}

func TestTheManagementAPIAloneIsRefused(t *testing.T) {
	source := OnRabbitMQ(rabbitmq.Config{ManagementURL: "http://127.0.0.1:1"})
	_, err := source.Read(t.Context(), []scalers.Query{{Queues: []string{"celery"}}})
	expect(t, "refused", errors.Is(err, errNoAMQP), true)
	must(t, source.Close())
}
