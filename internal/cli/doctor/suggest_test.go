package doctor

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

// onKEDA leaves a workload that KEDA's triggers alone scale.
func onKEDA(command string, triggers ...string) []edit {
	return with(runs(command), inTriggers(triggers...), replace("type: external-push", "type: cron"), replace("busyhold.keda", "other"))
}

func TestKEDAsTriggersOnOneBrokerGetOneSuggestion(t *testing.T) {
	report := examine(t, load(t, edited(t, onKEDA("[sidekiq, -c, '25', -q, a, -q, b, -q, c, -q, d]",
		`- {type: redis, metadata: {address: "r.billing:6379", listName: "queue:a", password: `+secret+`}}`,
		`- {type: redis, metadata: {address: "r.billing:6379", listName: "queue:b", password: `+secret+`}}`,
		`- {type: redis, metadata: {address: "r.billing:6379", listName: "queue:c", password: `+secret+`}}`,
	)...)), Options{})
	expect(t, report, "keda-trigger", "a variable BUSYHOLD_BROKER_PASSWORD, set to the password that is now written in the trigger")
	want := `- type: external-push
  metadata:
    scalerAddress: busyhold.keda:9090
    source: sidekiq
    url: redis://r.billing:6379
    passwordFromEnv: BUSYHOLD_BROKER_PASSWORD
    queues: a, b, c, d
    jobsPerPod: "25"
`
	if diff := cmp.Diff(want, report.Findings[0].Snippet); diff != "" {
		t.Error(diff)
	}
}

func TestTheSuggestionFitsTheWorker(t *testing.T) {
	const onAuth = "- {type: rabbitmq, authenticationRef: {name: auth}, metadata: {queueName: a}}"
	auth := func(spec string) edit {
		return plus("keda.sh/v1alpha1", "TriggerAuthentication", "auth", "spec: {secretTargetRef: ["+spec+"]}")
	}
	runScenarios(t, []scenario{
		{"Celery on RabbitMQ", onKEDA("[celery, worker]", "- {type: rabbitmq, metadata: {host: 'amqp://r.billing', queueName: celery}}"), "keda-trigger", "source: celery"},
		{"Celery on Redis", onKEDA("[celery, worker]", "- {type: redis, metadata: {address: 'r.billing:1', listName: celery}}"), "keda-trigger", "source: celery"},
		{"RQ", onKEDA("[rq, worker]", "- {type: redis, metadata: {address: 'r.billing:1', listName: 'rq:queue:default'}}"), "", "Found no ScaledObject"},
		{"a rate", onKEDA("[consume]", "- {type: rabbitmq, metadata: {host: 'amqp://r.billing', queueName: a, mode: MessageRate}}"), "keda-trigger", "Add the trigger below"},
		{"a stray key", onKEDA("[consume]", "- {type: rabbitmq, metadata: {host: 'amqp://r.billing', queueName: a, port: '1'}}"), "keda-trigger", "port of triggers[0] is not carried over"},
		{
			"a Secret in envFrom", append(onKEDA("[consume]", onAuth), auth("{parameter: host, name: broker, key: AMQP}"), inContainer("envFrom: [{secretRef: {name: broker}}]")),
			"keda-trigger", "urlFromEnv: AMQP",
		},
		{"OAuth", append(onKEDA("[consume]", onAuth), auth("{parameter: clientID, name: broker, key: id}")), "keda-trigger", "cannot use the TriggerAuthentication's clientID"},
	})
}

func TestKEDAsTriggerBesideOurs(t *testing.T) {
	const onTheSameRedis = "- {type: redis, metadata: {address: 'redis.billing:6379', listName: 'queue:default'}}"
	runScenarios(t, []scenario{
		{"on another Redis", with(inTriggers("- {type: redis, metadata: {address: 'r:1', listName: 'queue:a'}}")), "keda-trigger", "0 warnings, 1 note"},
		{"on the same", with(inTriggers(onTheSameRedis)), "keda-trigger", "Leave the queues to triggers[1]"},
		{"in a trial", with(inTriggers(onTheSameRedis), inMetadata(`observeOnly: "true"`)), "keda-trigger", "When the trial is over"},
		{"on some other list", with(inTriggers("- {type: redis, metadata: {address: 'r:1', listName: tasks}}")), "", ""},
		{"on a rate", with(onRabbitMQ, inTriggers("- {type: rabbitmq, metadata: {mode: MessageRate}}")), "", ""},
	})
}

func TestTheTriggerSuggestedForAScaledJobIsPolled(t *testing.T) {
	const job = `{apiVersion: keda.sh/v1alpha1, kind: ScaledJob, metadata: {name: reports}, spec: {
  jobTargetRef: {template: {spec: {containers: [{name: worker}]}}},
  triggers: [{type: rabbitmq, metadata: {host: "amqp://rabbit", queueName: reports, value: "1"}}]}}`
	report := examine(t, load(t, job), Options{})
	expect(t, report, "keda-trigger", "Use the trigger below instead")
	want := `- type: external
  metadata:
    scalerAddress: busyhold.keda:9090
    source: rabbitmq
    url: amqp://rabbit
    queues: reports
    jobsPerPod: "1"
`
	if diff := cmp.Diff(want, report.Findings[0].Snippet); diff != "" {
		t.Error(diff)
	}
}
