package trigger

import (
	"slices"
	"strings"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

var sidekiqSystem = System{
	Name: Sidekiq, Title: "Sidekiq", Transports: []*Transport{redisTransport},
	JobsPerPod: 5, DefaultQueue: "default", AnnouncesQueues: true, Keys: sidekiqKeys,
	ReportDelay: 10 * time.Second, HasShutdownTimeout: true,
}

var sidekiqKeys = []Key{
	{Name: "lookahead", Section: QueueKeys, Default: "30s", Doc: "Scheduled jobs and retries count as due this long before their time."},
	{Name: "listName", Section: KEDAKeys, JobsPerPod: 5, Doc: "The Redis key of one queue: `queue:NAME`, or `PREFIX:queue:NAME`. With it, `jobsPerPod` has KEDA's default, 5."},
	{Name: "listLength", Section: KEDAKeys, SameAs: "jobsPerPod"},
	{Name: "activationListLength", Section: KEDAKeys, SameAs: "activationJobs"},
}

func readSidekiqKeys(f *fields, c *Connection, q *scalers.Query) {
	c.KeyPrefix = RedisNamespace(c.KeyPrefix)
	if slices.ContainsFunc(q.Queues, func(name string) bool { return strings.HasPrefix(name, "queue:") }) {
		f.fail("queues", "takes the names of queues, not their Redis keys; leave out queue:")
	}
	refuseSlips(f, q.Queues, "use queuePattern")
	if f.oneOf("queues", "listName") == "listName" {
		q.Queues = []string{readListName(f, c)}
	}
	q.Lookahead = f.duration("lookahead", MaxWindow)
}

// RedisNamespace drops the colon that a prefix may be written with.
func RedisNamespace(keyPrefix string) string { return strings.TrimSuffix(keyPrefix, ":") }

// readListName returns the queue in PREFIX:queue:NAME, and makes any prefix the connection's.
func readListName(f *fields, c *Connection) string {
	prefix, queue, _ := strings.Cut(":"+f.checkQueue("listName", f.text("listName")), ":queue:")
	prefix = strings.TrimPrefix(prefix, ":")
	switch {
	case queue == "":
		f.fail("listName", "is not the key of a Sidekiq queue, such as queue:default; "+
			"scheduled jobs and retries are counted with their queue, and for any other list keep KEDA's redis trigger")
	case prefix == "":
	case c.KeyPrefix != "" && c.KeyPrefix != prefix:
		f.fail("listName", "starts with another prefix than %s", f.typed("keyPrefix"))
	default:
		c.KeyPrefix = prefix
	}
	return queue
}
