package convert

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/busyhold/busyhold/internal/kube/keda"
	"github.com/busyhold/busyhold/internal/trigger"
)

// A group is those of KEDA's triggers that read one broker.
type group struct {
	source     trigger.SystemName
	connection *connection
	// members are the triggers' indexes. Those that scale on a rate are not replaced.
	members, replaced []int
	queues, patterns  []string
	// jobsPerPod and activation are the lowest of the replaced triggers', so that no queue is served worse.
	jobsPerPod, activation float64
	notes                  []string
}

// IsRate reports whether a rabbitmq trigger scales on something that busyhold does not measure.
func IsRate(t keda.Trigger) bool {
	return t.Type == "rabbitmq" && !slices.Contains([]string{"", "QueueLength"}, strings.TrimSpace(t.Metadata()["mode"]))
}

func (c *converter) groups(ctx context.Context) (groups []*group) {
	for i, spec := range c.Triggers {
		source := c.sourceOf(spec)
		if source == "" {
			continue
		}
		old := c.readOld(ctx, i)
		queue, link := c.readTrigger(ctx, old, source)
		at := slices.IndexFunc(groups, func(g *group) bool {
			same, _ := c.sameBroker(ctx, g.connection, link)
			return same && g.source == source
		})
		if at < 0 {
			at, groups = len(groups), append(groups, &group{source: source, connection: link})
		}
		groups[at].add(old, queue)
	}
	return groups
}

func (c *converter) readTrigger(ctx context.Context, old *oldTrigger, source trigger.SystemName) (queue string, link *connection) {
	if old.Type == "rabbitmq" {
		return old.text("queueName"), c.readRabbitMQ(ctx, old)
	}
	link = c.readRedis(ctx, old)
	prefix, queue := c.splitListName(old.text("listName"), source)
	link.set("keyPrefix", value{text: prefix})
	return queue, link
}

func (g *group) add(old *oldTrigger, queue string) {
	g.members = append(g.members, old.index)
	switch {
	case isTrue(old.text("useRegex")):
		g.patterns = appendNew(g.patterns, anchored(queue))
	case queue != "":
		g.queues = appendNew(g.queues, queue)
	}
	if IsRate(old.Trigger) {
		g.note("%s stays, since it scales on a rate.", label(old.index))
		return
	}

	perPod, activation := old.number(5, "listLength"), old.number(0, "activationListLength")
	if old.Type == "rabbitmq" {
		perPod, activation = old.number(20, "value", "queueLength"), old.number(0, "activationValue")
	}
	if len(g.replaced) == 0 {
		g.jobsPerPod, g.activation = perPod, activation
	}
	g.jobsPerPod, g.activation = min(g.jobsPerPod, perPod), min(g.activation, activation)
	g.replaced = append(g.replaced, old.index)
	g.noteDifferences(old)
}

func (g *group) noteDifferences(old *oldTrigger) {
	if operation := old.text("operation"); operation == "avg" || operation == "max" {
		g.note("operation: %s is not carried over, since busyhold adds the queues up.", operation)
	}
	if isTrue(old.text("excludeUnacknowledged")) {
		g.note("excludeUnacknowledged is not carried over, since those messages are the running jobs.")
	}
	if old.MetricType == "Value" {
		g.note("metricType: Value is not carried over, since it would multiply the replicas.")
	}
	if old.UseCachedMetrics {
		g.note("useCachedMetrics is not carried over, since an old value would let busy pods go.")
	}
	old.take("mode", "protocol", "pageSize", "metricName")
	for _, key := range old.untaken() {
		g.note("%s of %s is not carried over: KEDA makes no use of it there.", key, label(old.index))
	}
}

func (g *group) note(format string, args ...any) {
	g.notes = appendNew(g.notes, fmt.Sprintf(format, args...))
}

// number reads the first of the keys that is set. KEDA refuses one that is no number.
func (o *oldTrigger) number(fallback float64, keys ...string) float64 {
	var text string
	for _, key := range keys {
		text = cmp.Or(text, o.text(key))
	}
	if n, err := strconv.ParseFloat(text, 64); err == nil {
		return n
	}
	return fallback
}

// SourceOf returns the job system that one of KEDA's triggers scales, or "" if busyhold cannot replace the trigger.
func SourceOf(t keda.Trigger, w Workload) trigger.SystemName {
	return (&converter{Workload: w}).sourceOf(t)
}

func (c *converter) sourceOf(t keda.Trigger) trigger.SystemName {
	running := c.workersSource()
	switch t.Type {
	case "rabbitmq":
		return c.sourceOnRabbitMQ(running)
	case "redis", "redis-sentinel":
		return c.sourceOnRedis(running, strings.TrimSpace(t.Metadata()["listName"]))
	}
	return ""
}

func (c *converter) sourceOnRabbitMQ(running trigger.SystemName) trigger.SystemName {
	switch {
	case running == trigger.Celery, running == trigger.RabbitMQ:
		return running
	case running == "" && c.OtherProgram() == "":
		return trigger.RabbitMQ
	}
	return ""
}

func (c *converter) sourceOnRedis(running trigger.SystemName, list string) trigger.SystemName {
	// Behind a prefix, the key may as well be that of RQ or Resque.
	if running == "" && c.OtherProgram() == "" && strings.HasPrefix(list, "queue:") {
		running = trigger.Sidekiq
	}
	if _, queue := c.splitListName(list, running); queue == "" {
		return ""
	}
	return running
}

// splitListName finds no queue in the name of any other list.
func (c *converter) splitListName(list string, source trigger.SystemName) (prefix, queue string) {
	switch source {
	case trigger.Sidekiq:
		prefix, queue, _ = strings.Cut(":"+list, ":queue:")
		return strings.TrimPrefix(prefix, ":"), queue
	case trigger.Celery:
		return c.splitCeleryList(list)
	default:
		return "", ""
	}
}

func (c *converter) splitCeleryList(list string) (prefix, queue string) {
	list, _, _ = strings.Cut(list, "\x06\x16") // a priority follows
	if strings.HasSuffix(list, "unacked") || strings.HasSuffix(list, "unacked_index") {
		return "", ""
	}
	served, _ := c.workersQueues(trigger.Celery)
	if slices.Contains(served, list) {
		return "", list
	}
	for _, name := range served {
		// A worker takes from a list that is not its queue's only by global_keyprefix.
		if prefix, ok := strings.CutSuffix(list, name); ok {
			return prefix, name
		}
	}
	return "", list
}
