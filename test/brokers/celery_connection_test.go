package brokers

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/busyhold/busyhold/test/testbed"
)

func TestCelerysOwnRedisURLsAreAccepted(t *testing.T) {
	t.Parallel()
	id := tlsNewIdentity(t)
	tlsPort, config := tlsRedisConfig(t, id)
	app := celeryOnRedis(t, "5.6", config...)
	app.Settings["broker_url"] = app.Redis.URL() + "/3"
	app.Push(testbed.TaskOptions{})
	app.Push(testbed.TaskOptions{})
	sentinel, down := testbed.StartSentinel(t, app.Redis), testbed.Loopback(testbed.FreePort(t))
	secure := "rediss://" + testbed.Loopback(tlsPort) + "/3"

	for name, metadata := range map[string]testbed.Metadata{
		"database":  {"url": app.Redis.URL() + "/3"},
		"sentinels": {"url": "sentinel://" + down + "/3;sentinel://" + sentinel.Addr + "/3", "sentinelMaster": testbed.SentinelMaster},
		"verified":  {"url": secure + "?ssl_cert_reqs=required"},
		"constant":  {"url": secure + "?ssl_cert_reqs=CERT_REQUIRED"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if strings.HasPrefix(metadata["url"], "rediss") {
				maps.Copy(metadata, id.metadata())
			}
			app.busyhold.Trigger(t, app.Metadata(), app.login, metadata).Await(testbed.Value(2))
		})
	}
}

func TestCelerysOwnRabbitMQURLsAreAccepted(t *testing.T) {
	t.Parallel()
	const queue = "celery-urls" // other tests share the default vhost
	rabbit := testbed.SharedRabbitMQ(t, "4.2")
	app := celeryOnRabbitMQ(t, "5.6", rabbit.Vhost(t, "/"))
	app.Push(testbed.TaskOptions{Queue: queue})
	app.Push(testbed.TaskOptions{Queue: queue})

	for _, url := range []string{"pyamqp://HOST//", "amqp://HOST//", "amqp://HOST", "amqp://HOST/%2F", "amqp://HOST//;amqp://HOST//"} {
		app.trigger(testbed.Metadata{"url": strings.ReplaceAll(url, "HOST", rabbit.AMQP), "queues": queue}).Await(testbed.Value(2))
	}
}

func TestCeleryQueueInAnotherLetterCaseIsWarnedOfOnRabbitMQ(t *testing.T) {
	t.Parallel()
	app := celeryOnRabbitMQ(t, "5.6", testbed.SharedRabbitMQ(t, "4.2").NewVhost(t))
	app.Push(testbed.TaskOptions{Queue: "Mail"})
	app.trigger(testbed.Metadata{"queues": "mail"}).Await(testbed.Idle)
	awaitAdvice(t, app.busyhold, "letter case counts")
}

func TestCeleryIsHeardThroughTheNextNodeWhenTheFirstIsDown(t *testing.T) {
	t.Parallel()
	app := celeryOnRabbitMQ(t, "5.6", testbed.SharedRabbitMQ(t, "4.2").NewVhost(t))
	task := app.startBusyWorker("pod", "celery")
	url := "amqp://" + testbed.Loopback(testbed.FreePort(t)) + ";amqp://" + app.Vhost.Broker.AMQP
	trigger := app.trigger(testbed.Metadata{"url": url, "vhost": app.Vhost.Name})
	trigger.Await(testbed.Value(1))
	task.Finish()
	trigger.AwaitWithin(celerySettles, testbed.Idle)
}

func TestCeleryIsFollowedInAnotherDatabaseUnderAKeyPrefix(t *testing.T) {
	t.Parallel()
	app := celeryOnRedis(t, "5.6")
	app.Redis.Do(t, "acl", "setuser", "scaler", "%R~shop:celery*", "%R~shop:unacked*", "%R~shop:_kombu.binding.*")
	app.Settings["broker_url"] = app.Redis.URL() + "/3"
	app.Settings["broker_transport_options"] = testbed.JSON{"global_keyprefix": "shop:"}
	task := app.startBusyWorker("pod", "celery")
	app.Push(testbed.TaskOptions{Queue: "celery-mail"})
	prefix := testbed.Metadata{"keyPrefix": "shop:"}

	app.trigger(prefix, plainSum, testbed.Metadata{"queues": "celery, celery-mail"}).Await(testbed.Value(2))
	app.trigger().Await(testbed.Idle)

	app.Push(testbed.TaskOptions{Countdown: time.Hour})
	task.Finish()
	held := app.trigger(prefix, plainSum)
	held.Await(testbed.Value(0))
	held.Stays(celeryDoubt, testbed.Value(0))
}

func TestCeleryTriggersOfABrokerShareOneSubscription(t *testing.T) {
	onBothBrokers(t, "5.2", func(t *testing.T, app celerySite) {
		app.StartWorker(testbed.CeleryWorkerOptions{})
		for i := range 20 {
			app.trigger(testbed.Metadata{"queues": fmt.Sprint("celery-", i)}).Await(testbed.Idle)
		}

		var subscriptions int
		if app.Redis != nil {
			// The worker's own subscriptions are to patterns, which this leaves out.
			const channel = "/0.celeryev/worker.heartbeat"
			subscriptions = int(app.Redis.Client.PubSubNumSub(t.Context(), channel).Val()[channel])
		} else {
			bindings := app.Vhost.Broker.API(t, http.MethodGet, nil, "exchanges", app.Vhost.Name, "celeryev", "bindings", "source")
			subscriptions = bytes.Count(bindings, []byte(`"routing_key":"worker.heartbeat"`))
		}
		if subscriptions != 1 {
			t.Errorf("there are %d subscriptions to the heartbeats", subscriptions)
		}
	})
}

func TestCeleryIsNotIdleWithoutTheRightToListen(t *testing.T) {
	onBothBrokers(t, "5.6", func(t *testing.T, app celerySite) {
		if app.Redis != nil {
			app.Redis.Do(t, "acl", "setuser", "scaler", "resetchannels")
		} else {
			// These are the rights that source: rabbitmq needs.
			app.login["username"] = app.Vhost.AddUser("monitoring")
		}
		// Until some worker has run, RabbitMQ has no exchange to be refused.
		app.StartWorker(testbed.CeleryWorkerOptions{Args: []string{"--queues", "other"}})
		trigger := app.trigger()
		trigger.Await(testbed.Fails(codes.Unavailable, "heartbeats"))

		app.Push(testbed.TaskOptions{})
		trigger.Await(testbed.Value(1))
	})
}
