package brokers

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/busyhold/busyhold/test/testbed"
)

// tlsRedisConfig adds a TLS port that demands a client certificate, and returns that port.
func tlsRedisConfig(t *testing.T, id tlsIdentity) (port int, config []string) {
	port, files := testbed.FreePort(t), mountVolume(t, id.files())
	return port, []string{
		fmt.Sprint("tls-port ", port),
		fmt.Sprintf("tls-ca-cert-file %q", files.path("ca.crt")),
		fmt.Sprintf("tls-cert-file %q", files.path("tls.crt")),
		fmt.Sprintf("tls-key-file %q", files.path("tls.key")),
	}
}

// withThreeJobs leaves three jobs waiting in Sidekiq's default queue.
func withThreeJobs(t *testing.T, redis *testbed.Redis) *testbed.Redis {
	redis.Do(t, "lpush", "queue:default", "{}", "{}", "{}")
	return redis
}

// tlsCheckMistakes tries each way to get TLS wrong on a broker that demands a
// client certificate. The URLs are the right one, its port without TLS, and TLS on the plain port.
func tlsCheckMistakes(t *testing.T, b *testbed.Busyhold, base testbed.Metadata, id tlsIdentity, secure, plainToTLS, tlsToPlain string) {
	stranger := tlsNewIdentity(t)
	scheme := func(url string) string { return url[:strings.Index(url, "//")+2] + " in url" }
	for name, tc := range map[string]struct {
		metadata testbed.Metadata
		words    []string
	}{
		"plain text to the TLS port": {testbed.Metadata{"url": plainToTLS}, []string{"plain text", "to a TLS port", scheme(secure)}},
		"TLS to the plain port":      {testbed.Metadata{"url": tlsToPlain, "timeout": "2s"}, []string{"to a plain-text port", scheme(plainToTLS)}},
		"no CA":                      {testbed.Metadata{"url": secure}, []string{"unknown CA", "set brokerCA"}},
		"no client certificate":      {testbed.Metadata{"url": secure, "brokerCA": id.ca}, []string{"set brokerCert and brokerKey"}},
		"a stranger's certificate": {
			testbed.Metadata{"url": secure, "brokerCA": id.ca, "brokerCert": stranger.cert, "brokerKey": stranger.key},
			[]string{"refused the client certificate"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b.Trigger(t, base, tc.metadata).Await(testbed.Fails(codes.Unavailable, tc.words...))
		})
	}
}

func TestTLSToRedis(t *testing.T) {
	t.Parallel()
	id := tlsNewIdentity(t)
	port, config := tlsRedisConfig(t, id)
	redis, addr := withThreeJobs(t, testbed.StartRedis(t, config...)), testbed.Loopback(port)
	b, base := testbed.StartBusyhold(t), testbed.Metadata{"source": "sidekiq"}

	b.Trigger(t, base, id.metadata(), testbed.Metadata{"url": "rediss://" + addr}).Await(testbed.Value(3))
	b.Trigger(t, base, id.metadata(), testbed.Metadata{"address": addr, "brokerCA": "", "brokerInsecure": "true"}).Await(testbed.Value(3))
	tlsCheckMistakes(t, b, base, id, "rediss://"+addr, "redis://"+addr, "rediss://"+redis.Addr)
}

// tlsSentinelRights are the least that busyhold needs on a Sentinel, as docs/connections.md gives them.
const tlsSentinelRights = "+sentinel|get-master-addr-by-name"

func TestTLSThroughSentinelWithTheLeastRights(t *testing.T) {
	t.Parallel()
	id := tlsNewIdentity(t)
	masterPort, config := tlsRedisConfig(t, id)
	master := *withThreeJobs(t, testbed.StartRedis(t, config...))
	master.Port = masterPort
	port, config := tlsRedisConfig(t, id)
	sentinel := testbed.StartSentinel(t, &master,
		append(config, "tls-replication yes", "requirepass other", "user busyhold on >hunter2 "+tlsSentinelRights)...)
	addr := testbed.Loopback(port)
	b, base := testbed.StartBusyhold(t), testbed.Metadata{"source": "sidekiq", "sentinelMaster": testbed.SentinelMaster}
	login := testbed.Metadata{"sentinelUsername": "busyhold", "sentinelPassword": "hunter2"}

	// The other Sentinel on the list is down.
	url := testbed.Metadata{"url": "rediss://" + testbed.Loopback(testbed.FreePort(t)) + "," + addr}
	b.Trigger(t, base, url, login, id.metadata()).Await(testbed.Value(3))
	testbed.Eventually(t, testbed.Patience, "busyhold to keep asking for the master", func() error {
		clients, err := sentinel.Client.ClientList(t.Context()).Result()
		if err == nil && !strings.Contains(clients, "cmd=sentinel|get-master-addr-by-name user=busyhold") {
			err = fmt.Errorf("the clients are %s", clients)
		}
		return err
	})
	if denied, err := sentinel.Client.ACLLog(t.Context(), 10).Result(); err != nil || len(denied) > 0 {
		t.Errorf("Sentinel denied %+v, %v", denied, err)
	}

	b.Trigger(t, base, url, id.metadata()).Await(testbed.Fails(codes.Unavailable, "set sentinelPassword"))
	tlsCheckMistakes(t, b, base, id, "rediss://"+addr, "redis://"+addr, "rediss://"+sentinel.Addr)
}

// tlsRabbitConfig makes a listener of RabbitMQ's demand a client certificate.
func tlsRabbitConfig(files volume, listener string) []string {
	return []string{
		listener + ".cacertfile = " + files.path("ca.crt"),
		listener + ".certfile = " + files.path("tls.crt"),
		listener + ".keyfile = " + files.path("tls.key"),
		listener + ".verify = verify_peer",
		listener + ".fail_if_no_peer_cert = true",
	}
}

func TestTLSToRabbitMQ(t *testing.T) {
	t.Parallel()
	id := tlsNewIdentity(t)
	files, amqps, managementPort := mountVolume(t, id.files()), testbed.Loopback(testbed.FreePort(t)), testbed.FreePort(t)
	config := []string{"listeners.ssl.1 = " + amqps, "management.ssl.ip = 127.0.0.1", fmt.Sprint("management.ssl.port = ", managementPort)}
	config = slices.Concat(config, tlsRabbitConfig(files, "ssl_options"), tlsRabbitConfig(files, "management.ssl"))
	rabbit, management := testbed.StartRabbitMQ(t, "4.2", config...), testbed.Loopback(managementPort)
	vhost := rabbit.NewVhost(t)
	vhost.Declare("jobs", "quorum")
	vhost.Publish("jobs", 3)
	b := testbed.StartBusyhold(t)
	base := testbed.Metadata{"source": "rabbitmq", "username": vhost.User, "password": vhost.Password, "vhost": vhost.Name, "queues": "jobs"}

	trigger := b.Trigger(t, base, id.metadata(), testbed.Metadata{"url": "amqps://" + amqps, "managementUrl": "https://" + management})
	trigger.Await(testbed.Value(3))
	// The counts would arrive without AMQP too, so ask the broker.
	testbed.Eventually(t, testbed.Patience, "an AMQP connection over TLS", func() error {
		if list := string(rabbit.API(t, http.MethodGet, nil, "vhosts", vhost.Name, "connections")); !strings.Contains(list, `"ssl":true`) {
			return fmt.Errorf("the connections are %s", list)
		}
		return nil
	})

	b.Trigger(t, base, testbed.Metadata{"url": "amqp://" + rabbit.AMQP, "managementUrl": "http://" + management}).
		Await(testbed.Fails(codes.Unavailable, "to a TLS port", "https:// in managementUrl"))
	tlsCheckMistakes(t, b, base, id, "https://"+management, "http://"+management, "https://"+rabbit.Management)
}
