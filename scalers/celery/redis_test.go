package celery

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2/server"

	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/internal/redis"
)

const heartbeats = "/0.celeryev/worker.heartbeat"

func TestWaitingTasksOfEveryPriorityAreCounted(t *testing.T) {
	r := newRig(t, RedisConfig{})
	for _, key := range []string{"celery", "celery\x06\x163", "celery\x06\x169", "celery\x06\x161", "celery:5", "celery2", "mail"} {
		r.push(key)
	}
	must(t, r.redis.Set("celery:7", "no list"))
	snap := r.read("mail", "celery")
	expect(t, "first queue", snap.Queues[0], scalers.Queue{Name: "celery", Waiting: 5})
	expect(t, "second queue", snap.Queues[1], scalers.Queue{Name: "mail", Waiting: 1})
}

func TestThePrefixAndDatabaseApplyToKeysAndChannels(t *testing.T) {
	r := newRig(t, RedisConfig{KeyPrefix: "{shop}_", DB: 3})
	r.redis.Select(3)
	r.push("{shop}_celery")
	expect(t, "waiting", r.read("celery").Queues[0].Waiting, 1)
	r.redis.Publish("{shop}_/3.celeryev/worker.heartbeat", inEnvelope(beatOf("celery@a", 2)))
	r.await("two tasks", func(s scalers.Snapshot) bool { return running(workersOf(s)...) == 2 })
}

func TestAQueryThatCannotBeAnsweredFailsAlone(t *testing.T) {
	r := newRig(t, RedisConfig{})
	must(t, r.redis.Set("text", "no list"))
	snapshots, err := r.source.Read(t.Context(), []scalers.Query{{Queues: []string{"text"}}, {Pattern: regexp.MustCompile(".*")}, {Queues: []string{"celery"}}})
	must(t, err)
	expect(t, "not a list", errors.Is(snapshots[0].Err, errNotAList), true)
	expect(t, "a pattern", errors.Is(snapshots[1].Err, scalers.ErrUnsuitable), true)
	must(t, snapshots[2].Err)
}

func TestHeldTasksCountForTheirOwnQueueUntilTheyAreAcknowledged(t *testing.T) {
	r := newRig(t, RedisConfig{})
	r.hold("1", "", route{key: "celery"})
	r.hold("2", strings.Repeat("x", 1<<20), route{key: "celery"})
	r.hold("3", `", "", "celery"]`, route{key: `say "hi"`})
	snap := r.read("celery", `say "hi"`)
	expect(t, "held", [2]int{snap.Queues[0].Held, snap.Queues[1].Held}, [2]int{2, 1})

	_, err := r.redis.ZRem("unacked_index", "2")
	must(t, err)
	snap = r.read("celery")
	expect(t, "held after an ack", snap.Queues[0].Held, 1)
	expect(t, "a task may have started", snap.Brokerwide.TakenAt, r.now())
}

func TestHeldTasksAreFollowedThroughExchanges(t *testing.T) {
	r := newRig(t, RedisConfig{})
	_, err := r.redis.SAdd("_kombu.binding.tasks", "feed.#\x06\x16^feed\\..*?$\x06\x16feeds", "video\x06\x16\x06\x16media")
	must(t, err)
	r.hold("1", "", route{"tasks", "feed.import"})
	r.hold("2", "", route{"tasks", "video"})
	r.hold("3", "", route{"unbound", "celery"})
	for _, q := range r.read("celery", "feeds", "media").Queues {
		expect(t, q.Name, q.Held, 1)
	}
}

func TestManyHeldTasksAreCountedOverSeveralReads(t *testing.T) {
	r := newRig(t, RedisConfig{})
	const many = 2*unackedPage + 500
	for i := range many {
		r.hold(fmt.Sprint(i), "", route{key: "celery"})
	}
	r.read("celery")
	r.pass(time.Minute)
	snap := r.read("celery")
	expect(t, "recovering while the count is short", snap.Recovering, snap.Queues[0].Held < many)
	r.await("them all", func(s scalers.Snapshot) bool { return s.Queues[0].Held == many && !s.Recovering })
}

func TestATaskThatCameAndWentBetweenReadsIsNoticed(t *testing.T) {
	r := newRig(t, RedisConfig{})
	r.read("celery")
	r.pass(10 * time.Second)
	quiet := r.read("celery")
	expect(t, "taken while quiet", quiet.Brokerwide.TakenAt.Before(r.now().Add(-10*time.Second)), true)
	expect(t, "defences failed while quiet", len(quiet.FailedDefences), 0)

	r.push("celery\x06\x166")
	_, err := r.redis.Pop("celery\x06\x166")
	must(t, err)
	snap := r.read("celery")
	expect(t, "taken", snap.Brokerwide.TakenAt, r.now())
	expect(t, "by a worker that is not heard", snap.Brokerwide.UnheardAt, r.now())
	expect(t, "defence", snap.FailedDefences[0], noHeartbeats)
}

func TestARefreshNoticesATaskOfItsOwnQueueAndLeavesTheOthersToThePoll(t *testing.T) {
	r := newRig(t, RedisConfig{})
	mail, video := scalers.Query{Queues: []string{"mail"}}, scalers.Query{Queues: []string{"video"}}
	read := func(queries ...scalers.Query) []scalers.Snapshot {
		r.pass(10 * time.Second)
		snapshots, err := r.source.Read(t.Context(), queries)
		must(t, err)
		return snapshots
	}
	read(mail, video)
	fresh := scalers.Query{Queues: mail.Queues, Fresh: true}
	expect(t, "taken while quiet", read(fresh)[0].Brokerwide.TakenAt.Equal(r.now()), false)

	for _, queue := range []string{"mail", "video"} {
		r.push(queue)
		_, err := r.redis.Pop(queue)
		must(t, err)
	}
	began := r.now()
	expect(t, "taken from mail", read(fresh)[0].Brokerwide.TakenAt.After(began), true)
	expect(t, "taken from video", read(mail, video)[1].Brokerwide.TakenAt.After(began), true)
}

func TestAbsurdMessagesAreSkipped(t *testing.T) {
	r := newRig(t, RedisConfig{})
	r.read("celery")
	for _, message := range []string{strings.Repeat("x", 8<<20), "", "message", inEnvelope("\x80\x04\x95pickle."), inEnvelope(beatOf("celery@a", 1))} {
		r.redis.Publish(heartbeats, message)
	}
	snap := r.await("the real heartbeat", func(s scalers.Snapshot) bool { return len(workersOf(s)) > 0 })
	expect(t, "host", workersOf(snap)[0].Host, "a")
}

func TestAfterAnOutageTwoBeatsAreAwaited(t *testing.T) {
	r := newRig(t, RedisConfig{})
	expect(t, "recovering at first", r.read("celery").Recovering, true)
	r.redis.Publish(heartbeats, inEnvelope(beatOf("celery@a", 1)))
	r.await("the worker", func(s scalers.Snapshot) bool { return len(workersOf(s)) > 0 })

	r.redis.Close()
	r.pass(time.Minute)
	expect(t, "failed", r.try("celery").Err != nil, true)
	must(t, r.redis.Restart())
	snap := r.read("celery")
	expect(t, "recovering", snap.Recovering, true)
	expect(t, "running", running(workersOf(snap)...), 1)

	r.pass(twoBeats(defaultInterval))
	snap = r.read("celery")
	expect(t, "recovering two beats later", snap.Recovering, false)
	expect(t, "silent", len(snap.SilentWorkers), 1)
}

func TestWithoutASubscriptionOnlyWaitingTasksAreAnAnswer(t *testing.T) {
	r := newRig(t, RedisConfig{})
	r.redis.Server().SetPreHook(func(peer *server.Peer, command string, _ ...string) bool {
		if command == "SUBSCRIBE" {
			peer.WriteError("NOPERM No permissions to access a channel")
		}
		return command == "SUBSCRIBE"
	})
	expect(t, "lacks a right", errors.Is(r.try("celery").Err, redis.ErrNoRight), true)

	r.push("celery")
	r.pass(time.Minute)
	snap := r.read("celery")
	expect(t, "keeps pods", snap.Recovering, true)
	expect(t, "defence", snap.FailedDefences[0].Name, "events")

	r.redis.Server().SetPreHook(nil)
	r.pass(retryAfter)
	expect(t, "defences failed with the right", len(r.read("celery").FailedDefences), 0)
}

func TestAllQueriesShareOneSubscriptionAndOneListOfWorkers(t *testing.T) {
	r := newRig(t, RedisConfig{Username: "scaler", Password: "secret"})
	r.redis.RequireUserAuth("scaler", "secret")
	r.read("mail")
	r.read("celery")
	expect(t, "subscribers", r.redis.Publish(heartbeats, inEnvelope(beatOf("celery@a", 1))), 1)
	r.await("the worker", func(s scalers.Snapshot) bool { return len(workersOf(s)) > 0 })
	snapshots, err := r.source.Read(t.Context(), []scalers.Query{{Queues: []string{"mail"}}, {Queues: []string{"celery"}}})
	must(t, err)
	expect(t, "workers", workersOf(snapshots[0])[0], workersOf(snapshots[1])[0])
}
