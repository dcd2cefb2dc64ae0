package brokers

import (
	"fmt"
	"testing"

	"github.com/busyhold/busyhold/test/testbed"
)

// outliveCelery is [outlive] for two new workers. Afterwards the workload must go to sleep.
func outliveCelery(app celerySite, metadata testbed.Metadata, fault func(*testbed.Trigger)) {
	first, second := app.startBusyWorker("pod-a", "celery-a"), app.startBusyWorker("pod-b", "celery-b")
	trigger := app.workload([]string{"pod-a", "pod-b"}, twoCeleryQueues, fiveJobsAPod, metadata)

	outlive(trigger, celeryDoubt, func() { fault(trigger) })

	first.Finish()
	second.Finish()
	// Workers wait longer after each failure to connect.
	trigger.AwaitWithin(2*testbed.Patience, testbed.Idle)
}

func TestCeleryJobsOutliveAKilledRedisOverTLS(t *testing.T) {
	t.Parallel()
	id := tlsNewIdentity(t)
	port, config := tlsRedisConfig(t, id)
	app, metadata := celeryOnRedis(t, "5.6", config...), id.metadata()
	metadata["url"] = "rediss://" + testbed.Loopback(port) + "/0?ssl_cert_reqs=required"

	outliveCelery(app, metadata, func(trigger *testbed.Trigger) {
		app.Redis.Kill()
		trigger.Await(unavailable)
		app.Redis.Restart(t)
	})
}

func TestCeleryJobsOutliveAKilledRabbitMQOverTLS(t *testing.T) {
	t.Parallel()
	id, amqps := tlsNewIdentity(t), testbed.Loopback(testbed.FreePort(t))
	rabbit := testbed.StartRabbitMQ(t, "4.2", append(tlsRabbitConfig(mountVolume(t, id.files()), "ssl_options"), "listeners.ssl.1 = "+amqps)...)
	app, metadata := celeryOnRabbitMQ(t, "5.6", rabbit.NewVhost(t)), id.metadata()
	metadata["url"], metadata["vhost"] = "amqps://"+amqps, app.Vhost.Name

	outliveCelery(app, metadata, func(trigger *testbed.Trigger) {
		rabbit.Kill()
		trigger.Await(unavailable)
		rabbit.Restart(t)
	})
}

func TestCeleryJobsOutliveASentinelFailover(t *testing.T) {
	t.Parallel()
	app := celeryOnRedis(t, "5.6")
	app.Redis.StartReplica(t, celeryRedisUser)
	sentinel := testbed.StartSentinel(t, app.Redis)
	app.Settings["broker_url"] = fmt.Sprintf("sentinel://%s/0", sentinel.Addr)
	app.Settings["broker_transport_options"] = testbed.JSON{"master_name": testbed.SentinelMaster}

	// The old master goes on answering for a while, and the workers go on beating there.
	outliveCelery(app, testbed.Metadata{"sentinelMaster": testbed.SentinelMaster}, func(*testbed.Trigger) {
		testbed.Eventually(t, testbed.Patience, "Sentinel to fail over", func() error {
			return sentinel.Client.Do(t.Context(), "sentinel", "failover", testbed.SentinelMaster).Err()
		})
		sentinel.AwaitOutput(t, `\+switch-master`)
	})
}
