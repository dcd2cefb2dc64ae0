package doctor

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/busyhold/busyhold/internal/jobsystem"
)

// environment is what KEDA would put in place of each variable's name.
var environment = map[string]string{
	"REDIS_URL": "rediss://redis", "REDIS_PASSWORD": "p", "HOSTS": "a,b", "PORT": "26379", "ADDRESS": "redis:6379",
	"RABBITMQ_URL": "amqps://u:p@rabbit", "AMQP": "amqp://u:p@rabbit",
}

func TestTheSuggestedTriggerParsesAndMeansTheSame(t *testing.T) {
	auth := func(spec string) edit {
		return plus("keda.sh/v1alpha1", "TriggerAuthentication", "auth", "spec: "+spec)
	}
	for _, tc := range []struct {
		name, old  string
		edits      []edit
		want, says string
	}{
		{
			name: "redis",
			old:  `{type: redis, metadata: {address: "redis:6379", listName: "queue:mail", listLength: "10", activationListLength: "2", databaseIndex: "3"}}`,
			want: `{url: "redis://redis:6379", databaseIndex: "3", queues: mail, jobsPerPod: "10", activationJobs: "2"}`,
		},
		{
			name: "redis with a namespace, TLS and a written password",
			old:  `{type: redis, metadata: {host: "::1", port: "6380", listName: "shop:queue:no", enableTLS: "true", unsafeSsl: "true", password: ` + secret + `}}`,
			want: `{url: "rediss://[::1]:6380", keyPrefix: shop, queues: "no", jobsPerPod: "5", brokerInsecure: "true", passwordFromEnv: REDIS_PASSWORD}`,
			says: "a variable REDIS_PASSWORD, holding what is now written in password",
		},
		{
			name: "a name that queues would split",
			old:  `{type: redis, metadata: {address: "redis:6379", listName: "queue:a, b"}}`,
			want: `{url: "redis://redis:6379", listName: "queue:a, b", jobsPerPod: "5"}`,
		},
		{
			name: "TLS to an address in a variable",
			old:  `{type: redis, metadata: {addressFromEnv: REDIS_URL, listName: "queue:a", enableTLS: "true"}}`,
			want: `{urlFromEnv: REDIS_URL, queues: a, jobsPerPod: "5"}`,
			says: "the rediss:// URL",
		},
		{
			name:  "sentinels from a TriggerAuthentication's variables",
			old:   `{type: redis-sentinel, authenticationRef: {name: auth}, metadata: {sentinelMaster: main, listName: "queue:a"}}`,
			edits: with(auth("{env: [{parameter: hosts, name: HOSTS}, {parameter: ports, name: PORT}]}")),
			want:  `{hostsFromEnv: HOSTS, portsFromEnv: PORT, sentinelMaster: main, queues: a, jobsPerPod: "5"}`,
		},
		{
			name: "a list of sentinels",
			old:  `{type: redis-sentinel, metadata: {addresses: "a:26379, b:26379", sentinelMaster: main, listName: "queue:a"}}`,
			want: `{url: "redis://a:26379,b:26379", sentinelMaster: main, queues: a, jobsPerPod: "5"}`,
		},
		{
			name: "rabbitmq with credentials in its URL",
			old:  `{type: rabbitmq, metadata: {host: "amqp://app:` + secret + `@rabbit/shop", queueName: orders, mode: QueueLength, value: "2.5", vhostName: /}}`,
			want: `{urlFromEnv: RABBITMQ_URL, vhost: /, queues: orders, jobsPerPod: "2.5"}`,
			says: "management API",
		},
		{
			name: "rabbitmq with keys that do not carry over",
			old:  `{type: rabbitmq, metadata: {host: "http://rabbit:15672/", queueName: '^a\.#', useRegex: "true", operation: max, excludeUnacknowledged: "true", pageSize: "9"}}`,
			want: `{url: "http://rabbit:15672/", queueName: '^a\.#', useRegex: "true", jobsPerPod: "20"}`,
			says: "adds the queues up",
		},
		{
			name: "a Secret that the worker already has",
			old:  `{type: rabbitmq, authenticationRef: {name: auth}, metadata: {queueName: "a,b", queueLength: "4"}}`,
			edits: with(
				auth("{secretTargetRef: [{parameter: host, name: rabbit, key: url}]}"),
				before("            - name: REDIS_URL")("- {name: AMQP, valueFrom: {secretKeyRef: {name: rabbit, key: url}}}"),
			),
			want: `{urlFromEnv: AMQP, queueName: "a,b", jobsPerPod: "4"}`,
		},
		{
			name:  "a rate, and a Secret that the worker lacks",
			old:   `{type: rabbitmq, authenticationRef: {name: auth}, metricType: Value, metadata: {queueName: a, mode: MessageRate, value: "100"}}`,
			edits: with(auth("{secretTargetRef: [{parameter: host, name: rabbit, key: url}]}")),
			want:  `{urlFromEnv: RABBITMQ_URL, queues: a, jobsPerPod: "1"}`,
			says:  "Keep it for the rate",
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			swap := with(inTriggers("- "+tc.old), replace("type: external-push", "type: cron"), replace("busyhold.keda", "other"))
			report := examine(t, load(t, edited(t, slices.Concat(swap, tc.edits)...)), Options{})
			expect(t, report, "keda-trigger", tc.says)

			var suggested []struct {
				Type     string
				Metadata map[string]any // so that a value without the quotes that it needs shows
			}
			var want map[string]any
			if err := yaml.UnmarshalStrict([]byte(report.Findings[0].Snippet), &suggested); err != nil {
				t.Fatal(err)
			}
			if err := yaml.Unmarshal([]byte(tc.want), &want); err != nil {
				t.Fatal(err)
			}
			got, resolved := suggested[0].Metadata, map[string]string{}
			for key, value := range got {
				resolved[key], _ = value.(string)
				if text, ok := environment[resolved[key]]; ok {
					resolved[key] = text
				}
			}
			if _, err := jobsystem.Builtin.Parse(resolved); err != nil || !jobsystem.Builtin.IsOurs(suggested[0].Type, resolved) {
				t.Errorf("busyhold would refuse the suggestion: %v", err)
			}
			want["scalerAddress"], want["source"] = usualAddress, got["source"]
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestKEDAsTriggerBesideOurs(t *testing.T) {
	runScenarios(t, []scenario{
		{"on a Sidekiq queue", with(inTriggers("- {type: redis, metadata: {address: 'r:1', listName: 'queue:a'}}")), "other-trigger keda-trigger", "1 warning, 1 note"},
		{"on some other list", with(inTriggers("- {type: redis, metadata: {address: 'r:1', listName: tasks}}")), "other-trigger", ""},
		{"on a rate", with(onRabbitMQ, inTriggers("- {type: rabbitmq, metadata: {mode: MessageRate}}")), "other-trigger", ""},
	})
}

func TestTheTriggerSuggestedForAScaledJobKeepsNoPods(t *testing.T) {
	const job = `{apiVersion: keda.sh/v1alpha1, kind: ScaledJob, metadata: {name: reports}, spec: {
  jobTargetRef: {template: {spec: {containers: [{name: worker}]}}},
  triggers: [{type: rabbitmq, metadata: {host: "amqp://rabbit", queueName: reports, value: "1"}}]}}`
	report := examine(t, load(t, job), Options{})
	expect(t, report, "keda-trigger", "Replace it")
	want := `- type: external
  metadata:
    scalerAddress: busyhold.keda:9090
    source: rabbitmq
    url: amqp://rabbit
    queues: reports
    jobsPerPod: "1"
    scaleIn: least-busy
`
	if diff := cmp.Diff(want, report.Findings[0].Snippet); diff != "" {
		t.Error(diff)
	}
}
