package convert

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/busyhold/busyhold/internal/cli/manifest"
	"github.com/busyhold/busyhold/internal/kube/keda"
)

const (
	sidekiq  = "command: [sidekiq]"
	celery   = "command: [celery, worker]"
	consumer = "command: [consume]"
)

// A conversion is one row of a table. Its YAML stands between braces or brackets that it leaves out.
type conversion struct {
	name                string
	container, triggers string
	// auth is the spec of the TriggerAuthentication "auth", and secret the stringData of the Secret "broker".
	auth, secret string
	opts         Options
	// want is the keys of the triggers that can be used, but for scalerAddress. says is in a note or an obstacle.
	want, says string
}

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

func (c conversion) workload(t *testing.T) Workload {
	t.Helper()
	manifests := fmt.Sprintf("{apiVersion: keda.sh/v1alpha1, kind: TriggerAuthentication, metadata: {name: auth}, spec: {%s}}", c.auth)
	if c.secret != "" {
		manifests += fmt.Sprintf("\n---\n{apiVersion: v1, kind: Secret, metadata: {name: broker}, stringData: {%s}}", c.secret)
	}
	files, err := manifest.ReadFiles([]string{"-"}, strings.NewReader(manifests), "")
	if err != nil {
		t.Fatal(err)
	}
	scope := manifest.Scope{Store: files, From: &manifest.Object{Namespace: "shop"}}
	template := parse[corev1.PodTemplateSpec](t, "spec: {containers: [{name: worker, "+cmp.Or(c.container, consumer)+"}]}")
	return Workload{Scope: scope, Pod: manifest.NewPod(scope, &template, ""), Triggers: parse[[]keda.Trigger](t, "["+c.triggers+"]")}
}

func check(t *testing.T, conversions []conversion) {
	t.Helper()
	for _, c := range conversions {
		t.Run(c.name, func(t *testing.T) {
			got, said := []map[string]string{}, ""
			for _, next := range Convert(t.Context(), c.workload(t), c.opts) {
				said += strings.Join(slices.Concat(next.Notes, next.Obstacles), " ")
				if delete(next.Keys, "scalerAddress"); len(next.Obstacles) == 0 {
					got = append(got, next.Keys)
				}
			}
			if diff := gocmp.Diff(parse[[]map[string]string](t, "["+c.want+"]"), got); diff != "" {
				t.Errorf("(-want +got):\n%s%s", diff, said)
			}
			if !strings.Contains(said, c.says) || strings.Contains(said, "hunter2") {
				t.Errorf("want %q and no secret in: %s", c.says, said)
			}
		})
	}
}

func TestRedisTriggersKeepTheirMeaning(t *testing.T) {
	check(t, []conversion{
		{
			name:     "a list that is Sidekiq's, whatever the command",
			triggers: `{type: redis, metadata: {address: "redis:6379", listName: "queue:mail", listLength: "10", activationListLength: "2", databaseIndex: "3"}}`,
			want:     `{source: sidekiq, url: "redis://redis:6379", databaseIndex: "3", queues: mail, jobsPerPod: "10", activationJobs: "2"}`,
			says:     "host has no dot",
		},
		{
			name: "a namespace, TLS and a written password", container: sidekiq, opts: Options{HideSecrets: true},
			triggers: `{type: redis, metadata: {host: "::1", port: "6380", listName: "shop:queue:no", enableTLS: "true", unsafeSsl: "true", password: hunter2}}`,
			want:     `{source: sidekiq, url: "rediss://[::1]:6380", keyPrefix: shop, queues: "no", jobsPerPod: "5", brokerInsecure: "true", passwordFromEnv: BUSYHOLD_BROKER_PASSWORD}`,
		},
		{
			name:     "a name that queues would split",
			triggers: `{type: redis, metadata: {address: "r.shop:6379", listName: "queue:a, b.c"}}`,
			want:     `{source: sidekiq, url: "redis://r.shop:6379", queuePattern: 'a, b\.c', jobsPerPod: "5"}`,
		},
		{
			name:     "Sentinels from a TriggerAuthentication's variables",
			triggers: `{type: redis-sentinel, authenticationRef: {name: auth}, metadata: {sentinelMaster: main, listName: "queue:a"}}`,
			auth:     "env: [{parameter: hosts, name: HOSTS}, {parameter: ports, name: PORTS}]",
			want:     `{source: sidekiq, hostFromEnv: HOSTS, portFromEnv: PORTS, sentinelMaster: main, queues: a, jobsPerPod: "5"}`,
		},
		{
			name: "two databases",
			triggers: `{type: redis, metadata: {address: "r.shop:1", listName: "queue:a"}}, {type: redis, metadata: {address: "r.shop:1", listName: "queue:b", databaseIndex: "1"}},
				{type: redis, metadata: {address: "r.shop.svc:1", listName: "queue:c", listLength: "2"}}`,
			want: `{source: sidekiq, url: "redis://r.shop:1", queues: "a, c", jobsPerPod: "2"}, {source: sidekiq, url: "redis://r.shop:1", databaseIndex: "1", queues: b, jobsPerPod: "5"}`,
		},
		{
			name:      "a password that the worker's URL holds",
			container: sidekiq + ", envFrom: [{secretRef: {name: broker}}]", secret: `REDIS_URL: "redis://:hunter2@r:6379/0"`,
			triggers: `{type: redis, authenticationRef: {name: auth}, metadata: {address: "r.shop:6379", listName: "queue:a"}}`,
			auth:     "secretTargetRef: [{parameter: password, name: other, key: password}]",
			want:     `{source: sidekiq, urlFromEnv: REDIS_URL, queues: a, jobsPerPod: "5"}`,
		},
		{
			name: "Celery's priorities and prefix", container: "command: [celery, worker, -Q, mail, -c, '3']",
			triggers: `{type: redis, metadata: {address: "r.shop:1", listName: "shop_mail"}}, {type: redis, metadata: {address: "r.shop:1", listName: "shop_mail\x06\x163"}}`,
			want:     `{source: celery, url: "redis://r.shop:1", keyPrefix: shop_, queues: mail, jobsPerPod: "3"}`,
		},
	})
}

func TestRabbitMQTriggersKeepTheirMeaning(t *testing.T) {
	check(t, []conversion{
		{
			name: "credentials in its URL", opts: Options{HideSecrets: true},
			triggers: `{type: rabbitmq, metadata: {host: "amqp://app:hunter2@rabbit/shop", queueName: orders, mode: QueueLength, value: "2.5", vhostName: /}}`,
			want:     `{source: rabbitmq, urlFromEnv: BUSYHOLD_BROKER_URL, vhost: /, queues: orders, jobsPerPod: "2.5"}`,
			says:     "management API",
		},
		{
			name:     "a pattern, and keys that do not carry over",
			triggers: `{type: rabbitmq, metadata: {host: "http://r.shop:15672/", queueName: '^a\.#', useRegex: "true", operation: max, pageSize: "9"}}`,
			want:     `{source: rabbitmq, url: "http://r.shop:15672/", queuePattern: '(?i:.*(?:^a\.#).*)', jobsPerPod: "20"}`,
			says:     "operation: max is not carried over",
		},
		{
			name:     "a rate",
			triggers: `{type: rabbitmq, metricType: Value, metadata: {hostFromEnv: AMQP, queueName: a, mode: MessageRate, value: "100"}}`,
			want:     `{source: rabbitmq, urlFromEnv: AMQP, queues: a, jobsPerPod: "1"}`,
			says:     "stays, since it scales on a rate",
		},
		{
			name: "Celery, with a URL out of sight", container: celery,
			triggers: `{type: rabbitmq, metadata: {hostFromEnv: AMQP, vhostName: shop, queueName: celery, value: "4"}}`,
			want:     `{source: celery, urlFromEnv: AMQP, vhost: shop, queues: celery, jobsPerPod: "4"}`,
		},
		{
			name: "Celery, with the management API on another port", container: celery, opts: Options{URLVariable: "AMQP"},
			triggers: `{type: rabbitmq, metadata: {host: "https://r.shop:8443/", queueName: celery, value: "4"}}`,
			want:     `{source: celery, urlFromEnv: AMQP, managementUrl: "https://r.shop:8443", queues: celery, jobsPerPod: "4"}`,
		},
		{
			name: "Celery behind busyhold's rabbitmq, in KEDA's keys", container: celery,
			triggers: `{type: external-push, metadata: {source: rabbitmq, hostFromEnv: AMQP, queueName: celery, mode: QueueLength, value: "4"}}`,
			want:     `{source: celery, hostFromEnv: AMQP, queues: celery, jobsPerPod: "4"}`,
			says:     "acknowledges a task before it runs",
		},
	})
}

func TestWhatCannotBeCarriedOverIsNamed(t *testing.T) {
	const onRedis = `{type: redis, authenticationRef: {name: auth}, metadata: {address: "r.shop:1", listName: "queue:a"}}`
	const onSentinels = "command: [celery, worker, -Q, a, -c2], env: [{name: CELERY_BROKER_URL, value: 'sentinel://a;sentinel://b'}]"
	const inVault = "hashiCorpVault: {secrets: [{parameter: password, key: k}]}"
	check(t, []conversion{
		{name: "a vault", triggers: onRedis, auth: inVault, says: "password is in a vault"},
		{
			name: "a vault, with a variable named instead", triggers: onRedis, auth: inVault, opts: Options{URLVariable: "REDIS_URL"},
			want: `{source: sidekiq, urlFromEnv: REDIS_URL, queues: a, jobsPerPod: "5"}`,
		},
		{name: "a missing TriggerAuthentication", triggers: strings.Replace(onRedis, "name: auth", "name: other", 1), says: "other is not among the manifests"},
		{name: "TLS in a Secret out of sight", triggers: onRedis, auth: "secretTargetRef: [{parameter: tls, name: other, key: tls}]", says: "Whether Redis takes TLS"},
		{
			name: "an encrypted key", triggers: onRedis, secret: "tls: enable",
			auth: "secretTargetRef: [{parameter: tls, name: broker, key: tls}, {parameter: keyPassword, name: broker, key: p}]", says: "no keyPassword",
		},
		{name: "no address", triggers: `{type: rabbitmq, metadata: {queueName: a}}`, says: "gives no address"},
		{name: "Celery over HTTP", container: celery, triggers: `{type: rabbitmq, metadata: {host: "http://r.shop/", queueName: a}}`, says: "heartbeats come over AMQP"},
		{name: "Celery's Sentinels", container: onSentinels, says: "--sentinel-master"},
		{
			name: "Celery's Sentinels, with their master named", container: onSentinels, opts: Options{SentinelMaster: "main"},
			want: `{source: celery, urlFromEnv: CELERY_BROKER_URL, sentinelMaster: main, queues: a, jobsPerPod: "2"}`,
		},
		{name: "no trigger and no URL", container: sidekiq, says: "which broker the worker uses"},
		{name: "no trigger and no queues", container: sidekiq + ", env: [{name: REDIS_URL, value: 'redis://r'}]", says: "--queues"},
	})
}

func TestOtherJobSystemsAreLeftAlone(t *testing.T) {
	on := func(list string) string {
		return fmt.Sprintf(`{type: redis, metadata: {address: "r.shop:1", listName: %q}}`, list)
	}
	check(t, []conversion{
		{name: "RQ", container: "command: [rq, worker]", triggers: on("rq:queue:default")},
		{name: "RQ's list, with a command that shows nothing", triggers: on("rq:queue:default")},
		{name: "Resque, with no namespace", container: "command: [rake, 'resque:work']", triggers: on("queue:default")},
		{name: "a list that is no queue of Sidekiq's", container: sidekiq, triggers: on("imports")},
		{name: "Dramatiq", container: "command: [dramatiq, app]", triggers: `{type: rabbitmq, metadata: {host: "amqp://r", queueName: a}}`},
	})
}

func TestTriggerThatLearnsFromItsWorkersIsLeftShort(t *testing.T) {
	const short = `{source: sidekiq, url: "redis://r"}`
	check(t, []conversion{
		{name: "Sidekiq", container: "command: [sidekiq, -q, mail, -c, '8']", triggers: `{type: external-push, metadata: ` + short + `}`, want: short},
	})
}

func TestFlagThatAnExistingTriggerDoesNotTakeIsNamed(t *testing.T) {
	const existing = `{type: external-push, metadata: {scalerAddress: "b:9090", source: sidekiq, url: "redis://r", jobsPerPod: "5"}}`
	const unchanged = `{source: sidekiq, url: "redis://r", jobsPerPod: "5"}`
	check(t, []conversion{
		{name: "source", triggers: existing, opts: Options{Source: "celery"}, want: unchanged, says: "--source is not applied"},
		{name: "variable", triggers: existing, opts: Options{URLVariable: "OTHER"}, want: unchanged, says: "--url-from-env is not applied"},
	})
}
