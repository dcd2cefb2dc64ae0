package setup

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/busyhold/busyhold/internal/trigger"
)

// A scatter puts each setting of a connection in one of the places where KEDA looks for it.
type scatter struct {
	t                          *rapid.T
	metadata, auth, env, stash []string
}

const (
	written        = "in the trigger"
	inVariable     = "in a variable"
	inAuth         = "in a TriggerAuthentication"
	inAuthAndShare = "in a TriggerAuthentication, from a Secret that the worker has too"
)

func (s *scatter) put(key, value string, places ...string) {
	variable := "APP_" + strings.ToUpper(key)
	place := rapid.SampledFrom(places).Draw(s.t, key)
	s.stash = append(s.stash, fmt.Sprintf("%s: %q", key, value))
	if place == written {
		s.metadata = append(s.metadata, fmt.Sprintf("%s: %q", key, value))
	}
	if place == inVariable {
		s.metadata = append(s.metadata, key+"FromEnv: "+variable)
	}
	if place == inVariable || place == inAuthAndShare {
		s.env = append(s.env, fmt.Sprintf("{name: %s, valueFrom: {secretKeyRef: {name: broker, key: %s}}}", variable, key))
	}
	if place == inAuth || place == inAuthAndShare {
		s.auth = append(s.auth, fmt.Sprintf("{parameter: %s, name: broker, key: %[1]s}", key))
	}
}

var (
	hidden   = []string{inVariable, inAuth, inAuthAndShare}
	anywhere = append([]string{written}, hidden...)
)

// redis returns the URL that the settings add up to.
func (s *scatter) redis() string {
	if rapid.Bool().Draw(s.t, "host and port apart") {
		s.put("host", "redis.shop", anywhere...)
		s.put("port", "6380", anywhere...)
	} else {
		s.put("address", "redis.shop:6380", anywhere...)
	}
	scheme, login := "redis", ""
	if rapid.Bool().Draw(s.t, "TLS") {
		scheme = "rediss"
		s.put("enableTLS", "true", written)
	}
	if rapid.Bool().Draw(s.t, "login") {
		login = "app:" + secret + "@"
		s.put("username", "app", anywhere...)
		s.put("password", secret, hidden...)
	}
	database := rapid.SampledFrom([]string{"0", "3"}).Draw(s.t, "database")
	s.put("databaseIndex", database, written)
	return scheme + "://" + login + "redis.shop:6380/" + database
}

func (s *scatter) rabbitMQ() string {
	scheme, vhost := rapid.SampledFrom([]string{"amqp", "amqps"}).Draw(s.t, "scheme"), "shop"
	if rapid.Bool().Draw(s.t, "login apart") {
		s.put("host", scheme+"://rabbit.shop/shop", anywhere...)
		s.put("username", "app", hidden...)
		s.put("password", secret, hidden...)
	} else {
		s.put("host", scheme+"://app:"+secret+"@rabbit.shop/shop", hidden...)
	}
	if rapid.Bool().Draw(s.t, "another vhost") {
		vhost = "orders"
		s.put("vhostName", vhost, written, inAuth)
	}
	return scheme + "://app:" + secret + "@rabbit.shop/" + vhost
}

const generatedManifests = `apiVersion: v1
kind: Secret
metadata: {name: broker}
stringData: {%s}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {name: broker}
spec: {secretTargetRef: [%s]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker}
spec:
  template:
    spec:
      containers:
        - name: worker # the only one
          command: %s
          env: [%s]
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: worker}
spec:
  scaleTargetRef: {name: worker}
  triggers:
%s`

var generatedWorkers = []struct {
	source                     trigger.SystemName
	command, kedaType, queueIn string
}{
	{trigger.Sidekiq, `[bundle, exec, sidekiq, -c, "7", -q, a, -q, b]`, "redis", `listName: "queue:%s"`},
	{trigger.Sidekiq, `[sh, -c, "cd /app && sidekiq -q a,2 -q b -c 7 -t 8"]`, "redis", `listName: "queue:%s"`},
	{trigger.Celery, `[celery, -A, shop, worker, -Q, "a,b", -c, "7"]`, "redis", "listName: %s"},
	{trigger.Celery, `[sh, -c, "celery -A shop worker --queues=a,b --autoscale=7,1"]`, "rabbitmq", "queueName: %s"},
	{trigger.RabbitMQ, `[bin/consume]`, "rabbitmq", `value: "7", queueName: %s`},
}

func TestWhereverKEDAFoundItsSettingsOneTriggerReachesTheSameBroker(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		worker, s := rapid.SampledFrom(generatedWorkers).Draw(t, "worker"), &scatter{t: t}
		url := map[string]func() string{"redis": s.redis, "rabbitmq": s.rabbitMQ}[worker.kedaType]()
		// The worker's own URL may lead to the same broker, or to another.
		own := rapid.SampledFrom([]string{url, strings.Replace(url, ".shop", ".cache", 1), url + "1"}).Draw(t, "the worker's URL")
		s.put("url", own, inVariable)
		s.metadata = s.metadata[:len(s.metadata)-1]

		var triggers strings.Builder
		for _, queue := range []string{"a", "b"} {
			fmt.Fprintf(&triggers, "    # Queue %s.\n    - {type: %s, authenticationRef: {name: broker}, metadata: {%s, %s}}\n",
				queue, worker.kedaType, fmt.Sprintf(worker.queueIn, queue), strings.Join(s.metadata, ", "))
		}
		list := func(items []string) string { return strings.Join(items, ", ") }
		before := fmt.Sprintf(generatedManifests, list(s.stash), list(s.auth), worker.command, list(s.env), triggers.String())

		want, err := trigger.Parse(map[string]string{"source": string(worker.source), "url": url, "queues": "a, b"})
		if err != nil {
			t.Fatal(err)
		}
		after := keepsPromises(t, before, switchOver)
		if rapid.Bool().Draw(t, "trial") {
			after = keepsPromisesThroughATrial(t, before)
		}
		got := onlyTrigger(t, after)
		if got.Connection != want.Connection || !slices.Equal(got.Query.Queues, want.Query.Queues) || got.JobsPerPod != 7 {
			t.Errorf("got %v of %s at %g a pod, want %v of %s at 7:\n%s", got.Query.Queues, got.Connection, got.JobsPerPod, want.Query.Queues, want.Connection, after)
		}
	})
}

var reference = regexp.MustCompile(`\$\(\w+\)`)

// onlyTrigger fills in the variables as KEDA does, and parses the result as the scaler does.
func onlyTrigger(t *rapid.T, manifests string) trigger.Settings {
	subjects, err := findSubjects(t.Context(), load(t, manifests), "")
	if err != nil {
		t.Fatal(err)
	}
	s := subjects[0]
	if err := s.load(); err != nil || len(s.scaling.Spec.Triggers) != 1 {
		t.Fatalf("want one trigger (%v):\n%s", err, manifests)
	}
	lookUp := func(name string) string {
		value, err := s.pod.Variable(t.Context(), strings.Trim(name, "$()"))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		return value
	}
	metadata := s.scaling.Spec.Triggers[0].Metadata()
	for key, name := range metadata {
		if strings.HasSuffix(key, trigger.EnvSuffix) {
			metadata[key] = reference.ReplaceAllStringFunc(lookUp(name), lookUp)
		}
	}
	settings, err := trigger.Parse(metadata)
	if err != nil {
		t.Fatalf("%v:\n%s", err, manifests)
	}
	return settings
}
