package brokers

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"google.golang.org/grpc/codes"

	"github.com/busyhold/busyhold/test/testbed"
)

func TestRabbitMQPatternFollowsQueuesAsTheyComeAndGo(t *testing.T) {
	rabbitEach(t, func(t *testing.T, v *testbed.Vhost) {
		for queue, jobs := range map[string]int{"job.a": 1, "job.dead": 4, "old.job.a": 8} {
			v.Declare(queue, "classic")
			v.Publish(queue, jobs)
		}
		trigger := testbed.StartBusyhold(t).Trigger(t, v.Metadata(), testbed.Metadata{
			"queuePattern": `job\..*`, "excludePattern": `.*\.dead`, "scaleIn": "least-busy",
		})
		trigger.Stays(0, testbed.Value(1))
		v.Declare("job.b", "quorum")
		v.Publish("job.b", 2)
		trigger.Await(testbed.Value(3))
		v.Delete("job.a")
		trigger.Await(testbed.Value(2))
	})
}

func TestRabbitMQVhostsAreApartAndTakeOddNames(t *testing.T) {
	rabbitEach(t, func(t *testing.T, v *testbed.Vhost) {
		b := testbed.StartBusyhold(t)
		names := []string{"a b", "a+b", "a/b", "50%", "a?b#c", "größe", ".", ".."}
		for i, vhost := range []*testbed.Vhost{v, v.Broker.Vhost(t, "/"), v.Broker.Vhost(t, "größe + 50%")} {
			for _, name := range names {
				vhost.Declare(name, "classic")
				vhost.Purge(name)
				vhost.Publish(name, i+1)
			}
			queues := testbed.Metadata{"queues": strings.Join(names, ",")}
			b.Trigger(t, vhost.Metadata(), queues).Stays(0, testbed.Value(float64((i+1)*len(names))))
		}
	})
}

func TestRabbitMQMissingQueueIsWhatTheTriggerSays(t *testing.T) {
	rabbitEach(t, func(t *testing.T, v *testbed.Vhost) {
		b := testbed.StartBusyhold(t)
		strict := b.Trigger(t, v.Metadata(), rabbitJobs)
		empty := b.Trigger(t, v.Metadata(), rabbitJobs, testbed.Metadata{"missingQueue": "empty"})
		wake := b.Trigger(t, v.Metadata(), rabbitJobs, testbed.Metadata{"missingQueue": "wake"})
		strict.Await(testbed.Fails(codes.Unavailable, `"jobs" does not exist`, "missingQueue"))
		empty.Stays(0, testbed.Idle)
		wake.Stays(0, testbed.Active)

		v.Declare("jobs", "classic")
		strict.Await(testbed.Idle)
		wake.Await(testbed.Idle)
	})
}

func TestRabbitMQWakingOnAnAutoDeleteQueueIsWarnedOf(t *testing.T) {
	rabbitEach(t, func(t *testing.T, v *testbed.Vhost) {
		b := testbed.StartBusyhold(t)
		trigger := b.Trigger(t, v.Metadata(), rabbitJobs, testbed.Metadata{"missingQueue": "wake"})
		trigger.Await(testbed.Active)
		v.Broker.API(t, http.MethodPut, testbed.JSON{"durable": true, "auto_delete": true}, "queues", v.Name, "jobs")
		worker := v.Consume("jobs", testbed.ConsumerOptions{})
		trigger.Await(testbed.Idle)

		worker.Cancel()
		trigger.Await(testbed.Active)
		awaitAdvice(t, b, "starts and stops the workload for ever")
	})
}

func TestRabbitMQMisspeltQueueIsNamed(t *testing.T) {
	rabbitEach(t, func(t *testing.T, v *testbed.Vhost) {
		const named = "where letter case counts"
		v.Declare("Jobs", "classic")
		testbed.StartBusyhold(t).Trigger(t, v.Metadata(), rabbitJobs).Await(testbed.Fails(codes.Unavailable, named))

		b := testbed.StartBusyhold(t)
		b.Trigger(t, v.Metadata(), rabbitJobs, testbed.Metadata{"missingQueue": "empty"}).Await(testbed.Idle)
		awaitAdvice(t, b, named)
	})
}

func TestRabbitMQURLsOfOtherClientsWorkOrNameTheCause(t *testing.T) {
	rabbitEach(t, func(t *testing.T, own *testbed.Vhost) {
		const queue = "other-clients" // other tests share the default vhost
		v := own.Broker.Vhost(t, "/")
		v.Declare(queue, "classic")
		v.Purge(queue)
		v.Publish(queue, 2)
		b, down := testbed.StartBusyhold(t), testbed.Loopback(testbed.FreePort(t))
		nodes := strings.NewReplacer("UP", v.URL(v.Broker.AMQP), "DOWN", v.URL(down))
		api := "http://" + v.Broker.Management

		for _, c := range []struct {
			url, api string
			want     testbed.Condition
		}{
			{"UP//;DOWN//", api, testbed.Value(2)},
			{"DOWN//;UP//", api, testbed.Value(2)},
			{"DOWN;UP", "http://" + down, testbed.Fails(codes.Unavailable, "cannot reach the management API")},
			{strings.ReplaceAll(v.URL(down)+"/%2F;"+v.URL(v.Broker.Management)+"/%2F", "amqp:", "http:"), "", testbed.Value(2)},
			{"UP/a;UP/b", api, testbed.Fails(codes.InvalidArgument, "different vhosts")},
			{"UP;amqps://other", api, testbed.Fails(codes.InvalidArgument, "different schemes")},
			{"UP/%2f/messages", api, testbed.Value(2)},
			{"UP/shop/messages", api, testbed.Fails(codes.Unavailable, "all of the URL's path is taken for the vhost")},
		} {
			metadata := v.Metadata()
			delete(metadata, "vhost")
			b.Trigger(t, metadata, testbed.Metadata{"url": nodes.Replace(c.url), "managementUrl": c.api, "queues": queue}).Await(c.want)
		}
	})
}

func TestRabbitMQStreamIsRefused(t *testing.T) {
	rabbitEach(t, func(t *testing.T, v *testbed.Vhost) {
		v.Declare("events", "stream")
		v.Declare("jobs", "classic")
		b, all := testbed.StartBusyhold(t), testbed.Metadata{"queuePattern": ".*"}
		b.Trigger(t, v.Metadata(), testbed.Metadata{"queues": "events"}).Await(testbed.Fails(codes.InvalidArgument, "stream", "acks"))
		b.Trigger(t, v.Metadata(), all).Stays(0, testbed.Fails(codes.InvalidArgument, `"events"`, "excludePattern"))
		b.Trigger(t, v.Metadata(), all, testbed.Metadata{"excludePattern": "events"}).Stays(0, testbed.Idle)
	})
}

func TestRabbitMQQueueThatIsWatchedStillExpires(t *testing.T) {
	rabbitEach(t, func(t *testing.T, v *testbed.Vhost) {
		b := testbed.StartBusyhold(t)
		var triggers []*testbed.Trigger
		for _, kind := range rabbitKinds {
			v.Declare(kind, kind, amqp.Table{"x-expires": 5000})
			trigger := b.Trigger(t, v.Metadata(), testbed.Metadata{"queues": kind})
			trigger.Read()
			triggers = append(triggers, trigger)
		}
		for _, trigger := range triggers {
			trigger.Await(testbed.Fails(codes.Unavailable, "does not exist"))
		}
	})
}

func TestRabbitMQTakesTheKeysOfKEDAsTrigger(t *testing.T) {
	rabbitEach(t, func(t *testing.T, v *testbed.Vhost) {
		for _, queue := range []string{"orders", "old.Orders.eu"} {
			v.Declare(queue, "classic")
			v.Publish(queue, 3)
		}
		b := testbed.StartBusyhold(t)
		keda := testbed.Metadata{
			"source": "rabbitmq", "protocol": "http", "mode": "QueueLength", "value": "10", "queueName": "orders",
			"host": fmt.Sprintf("http://%s:%s@%s/%s", v.User, v.Password, v.Broker.Management, url.PathEscape(v.Name)),
		}
		b.Trigger(t, keda).Stays(0, testbed.Value(3))
		b.Trigger(t, keda, testbed.Metadata{"useRegex": "true", "operation": "sum"}).Stays(0, testbed.Value(6))
		b.Trigger(t, keda, testbed.Metadata{"activationValue": "3"}).Stays(0, testbed.Inactive)
	})
}

func TestRabbitMQCountsWithTheLeastRights(t *testing.T) {
	rabbitEachKind(t, func(t *testing.T, v *testbed.Vhost) {
		v.Publish("jobs", 2)
		v.Get("jobs", testbed.ConsumerOptions{})
		login := testbed.Metadata{"username": v.AddUser("management"), "password": v.Password}
		testbed.StartBusyhold(t).Trigger(t, v.Metadata(), rabbitJobs, login).Await(testbed.Value(2))
	})
}

func TestRabbitMQRefusalsNameTheirCause(t *testing.T) {
	rabbitEach(t, func(t *testing.T, v *testbed.Vhost) {
		outsider := v.AddUser("management")
		v.Broker.API(t, http.MethodDelete, nil, "permissions", v.Name, outsider)
		b := testbed.StartBusyhold(t)
		for words, wrong := range map[string]testbed.Metadata{
			"wrong username or password": {"password": v.Password + "x"},
			`"management" tag`:           {"username": v.AddUser("")},
			"no access to vhost":         {"username": outsider},
			`vhost "nowhere"`:            {"vhost": "nowhere"},
			"path prefix":                {"managementUrl": "http://" + v.Broker.Management + "/rabbit"},
			"port":                       {"managementUrl": "http://" + v.Broker.AMQP},
		} {
			trigger := b.Trigger(t, v.Metadata(), rabbitJobs, testbed.Metadata{"missingQueue": "empty"}, wrong)
			if got := trigger.Await(testbed.Fails(codes.Unavailable, words)); strings.Contains(got.String(), v.Password) {
				t.Errorf("the password is in %v", got)
			}
		}
		if strings.Contains(b.Output(), v.Password) {
			t.Error("the password is in the log")
		}
	})
}
