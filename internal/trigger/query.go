package trigger

import (
	"slices"
	"strings"
	"unicode"

	"github.com/busyhold/busyhold/scalers"
)

var missingQueue = map[string]scalers.Missing{
	"error": scalers.MissingIsError,
	"empty": scalers.MissingIsEmpty,
	"wake":  scalers.MissingWakes,
}

// query reads which queues to count. KEDA's listName can add a key prefix to c.
func (f *fields) query(c *Connection) scalers.Query {
	q := scalers.Query{
		Pattern: f.pattern("queuePattern", "^(?:", ")$"),
		Exclude: f.pattern("excludePattern", "^(?:", ")$"),
	}
	useRegex := f.flag("useRegex")
	if useRegex && !f.has("queueName") {
		f.fail("useRegex", "applies only to queueName; use queuePattern")
	}

	switch f.oneOf("queues", "listName", "queueName") {
	case "queues":
		q.Queues = f.queues(c.Source)
	case "listName":
		q.Queues = []string{f.listName(c)}
	case "queueName":
		if useRegex {
			f.oneOf("queueName", "queuePattern")
			q.Pattern = f.pattern("queueName", "(?i)", "")
		} else {
			q.Queues = []string{f.checkName("queueName", f.text("queueName"))}
		}
	}

	if q.Exclude != nil && q.Pattern == nil {
		f.fail("excludePattern", "needs queuePattern; for all queues but these, set that to .*")
	}
	noneChosen := q.Queues == nil && q.Pattern == nil
	if c.Source == RabbitMQ {
		if noneChosen {
			f.fail("queues", "is missing; RabbitMQ needs queues or queuePattern")
		}
		q.Missing = missingQueue[f.choice("missingQueue")]
		return q
	}
	if noneChosen {
		q.Queues = []string{"default"}
	}
	q.Lookahead = f.duration("lookahead", maxWindow)
	return q
}

// queues refuses the likely slips, since Redis cannot tell a misspelt queue from an empty one.
func (f *fields) queues(source SystemName) []string {
	text := f.text("queues")
	names := split(text, ",\r\n")
	switch {
	case len(names) == 0:
		f.fail("queues", "names no queue")
	case len(names) > maxQueues:
		f.fail("queues", "names more than %d queues; use queuePattern", maxQueues)
		return nil
	case strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]"), strings.HasPrefix(text, "- "):
		f.fail("queues", "must be names separated by commas, not a list in YAML or JSON")
	}
	for _, name := range names {
		f.checkName("queues", name)
		switch {
		case source != Sidekiq:
		case strings.HasPrefix(name, "queue:"):
			f.fail("queues", "takes the names of queues, not their Redis keys; leave out queue:")
		case strings.Contains(name, "*"):
			f.fail("queues", "takes no wildcards; use queuePattern")
		case strings.ContainsFunc(name, unicode.IsSpace):
			f.fail("queues", "has a space inside a name; separate names with commas, and use queuePattern for one that really has a space")
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (f *fields) listName(c *Connection) string {
	prefix, queue, _ := strings.Cut(":"+f.checkName("listName", f.text("listName")), ":queue:")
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
