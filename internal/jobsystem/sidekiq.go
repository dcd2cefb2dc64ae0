package jobsystem

import (
	"slices"
	"strings"
	"time"

	"github.com/busyhold/busyhold/internal/transport/redis"
	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/sidekiq"
)

// Sidekiq is Ruby's job system, on Redis.
const Sidekiq trigger.SystemName = "sidekiq"

var sidekiqSystem = System{
	System: trigger.System{
		Name: Sidekiq, Title: "Sidekiq", Transports: []*trigger.Transport{redis.Transport},
		JobsPerPod: 5, DefaultQueue: "default", Keys: sidekiqKeys, ReadKeys: readSidekiqKeys,
	},
	WaitsForJobs:       true,
	HasShutdownTimeout: true,
	ReportDelay:        10 * time.Second,
	Open: func(c trigger.Connection, d Dialer) scalers.Source {
		c.KeyPrefix = redisNamespace(c.KeyPrefix)
		return sidekiq.New(sidekiq.Config(redisConfig(c, d)))
	},
}

var sidekiqKeys = []trigger.Key{
	{Name: "lookahead", Section: trigger.QueueKeys, Default: "30s", Doc: "Scheduled jobs and retries count as due this long before their time."},
	{Name: "listName", Section: trigger.KEDAKeys, Doc: "The Redis key of one queue: `queue:NAME`, or `PREFIX:queue:NAME`."},
	{Name: "listLength", Section: trigger.KEDAKeys, SameAs: "jobsPerPod"},
	{Name: "activationListLength", Section: trigger.KEDAKeys, SameAs: "activationJobs"},
}

func readSidekiqKeys(f *trigger.Fields, c *trigger.Connection, q *scalers.Query) {
	c.KeyPrefix = redisNamespace(c.KeyPrefix)
	if slices.ContainsFunc(q.Queues, func(name string) bool { return strings.HasPrefix(name, "queue:") }) {
		f.Fail("queues", "takes the names of queues, not their Redis keys; leave out queue:")
	}
	refuseSlips(f, q.Queues, "use queuePattern")
	if f.OneOf("queues", "listName") == "listName" {
		q.Queues = []string{readListName(f, c)}
	}
	q.Lookahead = f.Duration("lookahead", trigger.MaxWindow)
}

// redisNamespace drops the colon that a prefix may be written with.
func redisNamespace(keyPrefix string) string { return strings.TrimSuffix(keyPrefix, ":") }

// readListName returns the queue in PREFIX:queue:NAME, and makes any prefix the connection's.
func readListName(f *trigger.Fields, c *trigger.Connection) string {
	prefix, queue, _ := strings.Cut(":"+f.CheckQueue("listName", f.Text("listName")), ":queue:")
	prefix = strings.TrimPrefix(prefix, ":")
	switch {
	case queue == "":
		f.Fail("listName", "is not the key of a Sidekiq queue, such as queue:default; "+
			"scheduled jobs and retries are counted with their queue, and for any other list keep KEDA's redis trigger")
	case prefix == "":
	case c.KeyPrefix != "" && c.KeyPrefix != prefix:
		f.Fail("listName", "starts with another prefix than %s", f.Typed("keyPrefix"))
	default:
		c.KeyPrefix = prefix
	}
	return queue
}
