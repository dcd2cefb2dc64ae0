package trigger

import (
	"time"

	"github.com/busyhold/busyhold/scalers"
)

var rabbitMQSystem = System{
	Name: RabbitMQ, Title: "RabbitMQ", Transports: []*Transport{rabbitMQTransport},
	JobsPerPod: 1, Keys: rabbitMQKeys,
	ReportDelay: 12 * time.Second, Prefetches: true,
}

var rabbitMQKeys = []Key{
	{Name: "missingQueue", Section: QueueKeys, Default: "error", Choices: []string{"error", "empty", "wake"}, Doc: "What a named queue that does not exist counts as. `wake` is for workers that declare their own queue."},
	{Name: "queueName", Section: KEDAKeys, Holds: FreeText, JobsPerPod: 20, Doc: "The name of one queue. With it, `jobsPerPod` has KEDA's default, 20."},
	{Name: "useRegex", Section: KEDAKeys, Default: "false", Doc: "`queueName` is a regular expression that, as in KEDA, matches any part of a name in any letter case."},
	{Name: "value", Section: KEDAKeys, SameAs: "jobsPerPod"},
	{Name: "queueLength", Section: KEDAKeys, SameAs: "jobsPerPod"},
	{Name: "activationValue", Section: KEDAKeys, SameAs: "activationJobs"},
	{Name: "mode", Section: KEDAKeys, Choices: []string{"QueueLength"},
		Refusal: "to scale on a rate too, keep KEDA's rabbitmq trigger beside this one"},
	{Name: "operation", Section: KEDAKeys, Choices: []string{"sum"},
		Refusal: "for max, give each queue a trigger of its own; for avg, multiply jobsPerPod by the number of queues"},
	{Name: "excludeUnacknowledged", Section: KEDAKeys, Choices: []string{"false"},
		Refusal: "unacknowledged messages are the running jobs that busyhold protects, so remove the key, and raise jobsPerPod if workers prefetch"},
	{Name: "protocol", Section: KEDAKeys, Choices: []string{"auto", "amqp", "http"}, Doc: "No effect: the URL's scheme decides."},
	{Name: "pageSize", Section: KEDAKeys, Doc: "No effect: every matching queue is counted."},
}

var missingQueue = map[string]scalers.Missing{"error": scalers.MissingIsError, "empty": scalers.MissingIsEmpty, "wake": scalers.MissingWakes}

func readRabbitMQKeys(f *fields, q *scalers.Query) {
	useRegex, hasQueueName := f.flag("useRegex"), f.oneOf("queues", "queueName") == "queueName"
	switch {
	case hasQueueName && useRegex:
		f.oneOf("queueName", "queuePattern")
		q.Pattern = f.pattern("queueName", "(?i)", "")
	case hasQueueName:
		q.Queues = []string{f.checkQueue("queueName", f.text("queueName"))}
	case useRegex:
		f.fail("useRegex", "applies only to queueName; use queuePattern")
	}
	q.Missing = missingQueue[f.choice("missingQueue")]
}
