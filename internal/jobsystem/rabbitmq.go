package jobsystem

import (
	"time"

	"github.com/busyhold/busyhold/internal/transport/rabbit"
	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/rabbitmq"
)

// RabbitMQ stands for any consumers that acknowledge a message once its work is done.
const RabbitMQ trigger.SystemName = "rabbitmq"

var rabbitMQSystem = System{
	System: trigger.System{
		Name: RabbitMQ, Title: "RabbitMQ", Transports: []*trigger.Transport{rabbit.Transport},
		JobsPerPod: 1, Keys: rabbitMQKeys, ReadKeys: readRabbitMQKeys,
	},
	Prefetches:  true,
	ReportDelay: 12 * time.Second,
	Open:        func(c trigger.Connection, d Dialer) scalers.Source { return rabbitmq.New(rabbitMQConfig(c, d)) },
}

func rabbitMQConfig(c trigger.Connection, d Dialer) rabbitmq.Config {
	a := c.Address.(rabbit.Address)
	return rabbitmq.Config{
		ManagementURL: a.ManagementURL, AMQPURL: a.AMQPURL, Vhost: c.Vhost, Username: c.Username, Password: c.Password.Reveal(),
		TLS: d.TLS, Dial: d.Dial,
	}
}

var rabbitMQKeys = []trigger.Key{
	{Name: "missingQueue", Section: trigger.QueueKeys, Default: "error", Choices: []string{"error", "empty", "wake"}, Doc: "What a named queue that does not exist counts as. `wake` is for workers that declare their own queue."},
	{Name: "queueName", Section: trigger.KEDAKeys, Holds: trigger.FreeText, JobsPerPod: 20, Doc: "The name of one queue. With it, `jobsPerPod` has KEDA's default, 20."},
	{Name: "useRegex", Section: trigger.KEDAKeys, Default: "false", Doc: "`queueName` is a regular expression that, as in KEDA, matches any part of a name in any letter case."},
	{Name: "value", Section: trigger.KEDAKeys, SameAs: "jobsPerPod"},
	{Name: "queueLength", Section: trigger.KEDAKeys, SameAs: "jobsPerPod"},
	{Name: "activationValue", Section: trigger.KEDAKeys, SameAs: "activationJobs"},
	{Name: "mode", Section: trigger.KEDAKeys, Choices: []string{"QueueLength"},
		Refusal: "to scale on a rate too, keep KEDA's rabbitmq trigger beside this one"},
	{Name: "operation", Section: trigger.KEDAKeys, Choices: []string{"sum"},
		Refusal: "for max, give each queue a trigger of its own; for avg, multiply jobsPerPod by the number of queues"},
	{Name: "excludeUnacknowledged", Section: trigger.KEDAKeys, Choices: []string{"false"},
		Refusal: "unacknowledged messages are the running jobs that busyhold protects, so remove the key, and raise jobsPerPod if workers prefetch"},
	{Name: "protocol", Section: trigger.KEDAKeys, Choices: []string{"auto", "amqp", "http"}, Doc: "No effect: the URL's scheme decides."},
	{Name: "pageSize", Section: trigger.KEDAKeys, Doc: "No effect: every matching queue is counted."},
}

var missingQueue = map[string]scalers.Missing{"error": scalers.MissingIsError, "empty": scalers.MissingIsEmpty, "wake": scalers.MissingWakes}

func readRabbitMQKeys(f *trigger.Fields, _ *trigger.Connection, q *scalers.Query) {
	useRegex, hasQueueName := f.Flag("useRegex"), f.OneOf("queues", "queueName") == "queueName"
	switch {
	case hasQueueName && useRegex:
		f.OneOf("queueName", "queuePattern")
		q.Pattern = f.Pattern("queueName", "(?i)", "")
	case hasQueueName:
		q.Queues = []string{f.CheckQueue("queueName", f.Text("queueName"))}
	case useRegex:
		f.Fail("useRegex", "applies only to queueName; use queuePattern")
	}
	q.Missing = missingQueue[f.Choice("missingQueue")]
}
