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
func (f *Fields) query(c *Connection) scalers.Query {
	q := scalers.Query{
		Pattern: f.Pattern("queuePattern", "^(?:", ")$"),
		Exclude: f.Pattern("excludePattern", "^(?:", ")$"),
	}
	useRegex := f.Flag("useRegex")
	if useRegex && !f.Has("queueName") {
		f.Fail("useRegex", "applies only to queueName; use queuePattern")
	}

	switch f.OneOf("queues", "listName", "queueName") {
	case "queues":
		q.Queues = f.queues(c.Source)
	case "listName":
		q.Queues = []string{f.listName(c)}
	case "queueName":
		if useRegex {
			f.OneOf("queueName", "queuePattern")
			q.Pattern = f.Pattern("queueName", "(?i)", "")
		} else {
			q.Queues = []string{f.CheckName("queueName", f.Text("queueName"))}
		}
	}

	if q.Exclude != nil && q.Pattern == nil {
		f.Fail("excludePattern", "needs queuePattern; for all queues but these, set that to .*")
	}
	noneChosen := q.Queues == nil && q.Pattern == nil
	if c.Source == RabbitMQ {
		if noneChosen {
			f.Fail("queues", "is missing; RabbitMQ needs queues or queuePattern")
		}
		q.Missing = missingQueue[f.Choice("missingQueue")]
		return q
	}
	if noneChosen {
		q.Queues = []string{"default"}
	}
	q.Lookahead = f.Duration("lookahead", MaxWindow)
	return q
}

// queues refuses the likely slips, since Redis cannot tell a misspelt queue from an empty one.
func (f *Fields) queues(source SystemName) []string {
	text := f.Text("queues")
	names := Split(text, ",\r\n")
	switch {
	case len(names) == 0:
		f.Fail("queues", "names no queue")
	case len(names) > MaxQueues:
		f.Fail("queues", "names more than %d queues; use queuePattern", MaxQueues)
		return nil
	case strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]"), strings.HasPrefix(text, "- "):
		f.Fail("queues", "must be names separated by commas, not a list in YAML or JSON")
	}
	for _, name := range names {
		f.CheckName("queues", name)
		switch {
		case source != Sidekiq:
		case strings.HasPrefix(name, "queue:"):
			f.Fail("queues", "takes the names of queues, not their Redis keys; leave out queue:")
		case strings.Contains(name, "*"):
			f.Fail("queues", "takes no wildcards; use queuePattern")
		case strings.ContainsFunc(name, unicode.IsSpace):
			f.Fail("queues", "has a space inside a name; separate names with commas, and use queuePattern for one that really has a space")
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (f *Fields) listName(c *Connection) string {
	prefix, queue, _ := strings.Cut(":"+f.CheckName("listName", f.Text("listName")), ":queue:")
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
