package brokers

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/busyhold/busyhold/test/testbed"
)

// connectionConfig is a config file with one connection, shop-redis, that has the further keys.
func connectionConfig(url string, keys ...string) map[string]string {
	return map[string]string{"config.yaml": fmt.Sprintf(
		"version: 1\nallowInline: false\nconnections:\n  shop-redis:\n    url: %s\n    %s\n", url, strings.Join(keys, "\n    "))}
}

var connectionByName = testbed.Metadata{"source": "sidekiq", "connection": "shop-redis"}

func TestANamedConnectionFollowsItsRotatingSecrets(t *testing.T) {
	t.Parallel()
	first, second := tlsNewIdentity(t), tlsNewIdentity(t)
	port, lines := tlsRedisConfig(t, first)
	redis := withThreeJobs(t, testbed.StartRedis(t, append(lines, "requirepass first-s3cret")...))
	password, client := mountVolume(t, map[string]string{"password": "first-s3cret\n"}), mountVolume(t, first.files())
	config := mountVolume(t, connectionConfig("rediss://"+testbed.Loopback(port), "namespaces: [default]",
		"passwordFile: "+password.path("password"), "brokerCAFile: "+client.path("ca.crt"),
		"brokerCertFile: "+client.path("tls.crt"), "brokerKeyFile: "+client.path("tls.key")))
	b := testbed.StartBusyhold(t, "--config", config.path("config.yaml"), "--log-level", "debug")
	trigger := b.Trigger(t, connectionByName)
	trigger.Await(testbed.Value(3))

	redis.Do(t, "config", "set", "requirepass", "second-s3cret")
	redis.Do(t, "client", "kill", "user", "default")
	trigger.Await(testbed.Fails(codes.Unavailable, "wrong username or password"))
	password.update(map[string]string{"password": "second-s3cret\n"})
	trigger.Await(testbed.Value(3))

	server := mountVolume(t, second.files())
	redis.Do(t, "config", "set",
		"tls-ca-cert-file", server.path("ca.crt"), "tls-cert-file", server.path("tls.crt"), "tls-key-file", server.path("tls.key"))
	redis.Do(t, "client", "kill", "user", "default")
	trigger.Await(testbed.Fails(codes.Unavailable, "unknown CA"))
	client.update(second.files())
	trigger.Await(testbed.Value(3))

	if log := b.Output(); strings.Contains(log, "s3cret") || strings.Contains(log, "PRIVATE KEY") {
		t.Errorf("a secret is in the log:\n%s", log)
	}
}

func TestANamedConnectionServesOnlyItsNamespacesAtItsOwnAddress(t *testing.T) {
	t.Parallel()
	redis := withThreeJobs(t, testbed.StartRedis(t))
	elsewhere := testbed.StartProxy(t, redis.Addr)
	config := mountVolume(t, connectionConfig(redis.URL(), "namespaces: [default]"))
	b := testbed.StartBusyhold(t, "--config", config.path("config.yaml"))
	insider, outsider := b.Trigger(t, connectionByName), b.Trigger(t, connectionByName)
	outsider.Ref.Namespace = "billing"

	insider.Await(testbed.Value(3))
	outsider.Stays(0, testbed.Fails(codes.PermissionDenied, "namespaces of shop-redis"))
	inline := testbed.Metadata{"source": "sidekiq", "url": "redis://" + elsewhere.Addr}
	b.Trigger(t, inline).Stays(0, testbed.Fails(codes.PermissionDenied, "allowInline", "shop-redis"))
	b.Trigger(t, connectionByName, inline).Stays(0, testbed.Fails(codes.InvalidArgument, "url: cannot be set beside connection"))
	b.Trigger(t, connectionByName, testbed.Metadata{"connection": "shop"}).Stays(0, testbed.Fails(codes.InvalidArgument, "may use shop-redis"))
	if _, n := elsewhere.Connections(); n != 0 {
		t.Errorf("the refused address has had %d connections", n)
	}

	config.update(connectionConfig(redis.URL(), "namespaces: [billing]"))
	outsider.Await(testbed.Value(3))
	insider.Stays(0, testbed.Fails(codes.PermissionDenied))
}

func TestABadConfigStopsAStartButNotARunningServer(t *testing.T) {
	t.Parallel()
	redis := withThreeJobs(t, testbed.StartRedis(t))
	config := mountVolume(t, connectionConfig(redis.URL(), "namespaces: [default]"))
	b := testbed.StartBusyhold(t, "--config", config.path("config.yaml"))
	trigger := b.Trigger(t, connectionByName)
	trigger.Await(testbed.Value(3))

	const fault = "config.yaml:6: namespace: unknown key; the nearest is namespaces"
	config.update(connectionConfig(redis.URL(), "namespace: [default]"))
	b.AwaitOutput(t, "keeping the previous config.*"+fault)
	trigger.Await(testbed.Value(3))
	connectionCheckNoStart(t, fault, "--config", config.path("config.yaml"))

	redis.Do(t, "lpush", "shop:queue:default", "{}", "{}", "{}", "{}")
	config.update(connectionConfig(redis.URL(), "namespaces: [default]", "keyPrefix: shop"))
	trigger.Await(testbed.Value(4))
}
