package jobsystem_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/busyhold/busyhold/internal/broker"
	"github.com/busyhold/busyhold/internal/jobsystem"
	"github.com/busyhold/busyhold/internal/transport/rabbit"
	"github.com/busyhold/busyhold/internal/transport/redis"
	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

// toy is the whole entry for a job system that runs on either transport.
var toy = jobsystem.System{
	System: trigger.System{
		Name: "toy", Title: "Toy", Transports: []*trigger.Transport{redis.Transport, rabbit.Transport},
		JobsPerPod: 3, DefaultQueue: "toys",
		Keys: []trigger.Key{{Name: "windUp", Section: trigger.QueueKeys, Default: "7s", Doc: "How long a toy takes to start."}},
		ReadKeys: func(f *trigger.Fields, _ *trigger.Connection, q *scalers.Query) {
			q.Lookahead = f.Duration("windUp", trigger.MaxWindow)
		},
	},
	Open: func(c trigger.Connection, _ jobsystem.Dialer) scalers.Source { return toySource{c} },
}

// A toySource fails with an error that says what it was asked, password and all.
type toySource struct{ trigger.Connection }

func (toySource) Close() error { return nil }

func (s toySource) Read(_ context.Context, queries []scalers.Query) ([]scalers.Snapshot, error) {
	return nil, fmt.Errorf("%T %s %s %s %s", s.Address, s.Connection, s.Password.Reveal(), queries[0].Queues, queries[0].Lookahead)
}

var withToy = jobsystem.NewRegistry(append(slices.Clone(jobsystem.Builtin.Systems), toy)...)

func TestOneEntryIsEnoughToParseAndOpenANewSystem(t *testing.T) {
	for url, want := range map[string]string{
		"redis://:hunter2@store/2":    "redis.Address redis://store:6379/2 *** [toys] 7s",
		"pyamqp://app:hunter2@hutch/": "rabbit.Address amqp://hutch:5672/%2F *** [toys] 7s",
	} {
		metadata := map[string]string{"source": "toy", "urlFromEnv": url}
		settings, err := withToy.Parse(metadata)
		if err != nil {
			t.Fatal(err)
		}
		if settings.JobsPerPod != 3 || !withToy.IsOurs("external", metadata) {
			t.Errorf("%s gave %+v", url, settings)
		}
		source, err := broker.Opener(withToy)(settings.Connection)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := source.Read(t.Context(), []scalers.Query{settings.Query}); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestKeysOfOtherSystemsAndTransportsAreRefusedForANewSystem(t *testing.T) {
	for want, metadata := range map[string]map[string]string{
		"windUp: applies only to source toy":                                                              {"source": "sidekiq", "url": "redis://store", "windUp": "1"},
		"lookahead: applies only to source sidekiq":                                                       {"source": "toy", "url": "redis://store", "lookahead": "1"},
		"vhost: applies only to source rabbitmq, celery or toy":                                           {"source": "sidekiq", "url": "redis://store", "vhost": "v"},
		"vhost: applies only to RabbitMQ, and the broker is Redis":                                        {"source": "toy", "url": "redis://store", "vhost": "v"},
		"url: must start with redis://, rediss://, amqp://, amqps://, http:// or https:// for source toy": {"source": "toy", "url": "sqs://"},
	} {
		if _, err := withToy.Parse(metadata); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestOneEntryIsEnoughToDocumentANewSystem(t *testing.T) {
	page := jobsystem.Reference(withToy)
	for _, want := range []string{
		"| `toy` | `redis://`, `rediss://`, `amqp://`, `amqps://`, `http://` or `https://` | `toys` | 3 |",
		"| `windUp` | Toy | How long a toy takes to start. | `7s` |",
		"| `keyPrefix` † | Sidekiq, Celery, Toy |",
		"`sidekiq`, `rabbitmq`, `celery` or `toy`.",
	} {
		if !strings.Contains(page, want) {
			t.Errorf("the reference lacks %s", want)
		}
	}
}

func TestEveryStandInURLParses(t *testing.T) {
	for _, s := range withToy.Systems {
		metadata := map[string]string{"source": string(s.Name), "url": withToy.UsualTransport(s.Name).StandInURL, "queues": "q", "brokerInsecure": "true"}
		if _, err := withToy.Parse(metadata); err != nil {
			t.Errorf("%s: %v", s.Name, err)
		}
	}
}
