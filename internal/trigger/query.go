package trigger

import (
	"regexp"
	"slices"
	"strings"

	"github.com/busyhold/busyhold/scalers"
)

// query reads which queues to count. The system's own keys may change the connection too.
func (f *Fields) query(system System, c *Connection) scalers.Query {
	q := scalers.Query{
		Pattern: f.Pattern("queuePattern", "^(?:", ")$"),
		Exclude: f.Pattern("excludePattern", "^(?:", ")$"),
	}
	if f.Has("queues") {
		q.Queues = f.queues()
	}
	if system.ReadKeys != nil {
		system.ReadKeys(f, c, &q)
	}
	if q.Exclude != nil && q.Pattern == nil {
		f.Fail("excludePattern", "needs queuePattern; for all queues but these, set that to .*")
	}
	if q.Queues != nil || q.Pattern != nil {
		return q
	}
	if system.DefaultQueue == "" {
		f.Fail("queues", "is missing; %s needs queues or queuePattern", system.Title)
	}
	q.Queues = []string{system.DefaultQueue}
	return q
}

func (f *Fields) queues() []string {
	text := f.Text("queues")
	names := Split(text, ",\r\n")
	inBrackets := strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]")
	switch {
	case len(names) == 0:
		f.Fail("queues", "names no queue")
	case len(names) > MaxQueues:
		f.Fail("queues", "names more than %d queues; use queuePattern", MaxQueues)
		return nil
	case inBrackets, strings.HasPrefix(text, "- "):
		f.Fail("queues", "must be names separated by commas, not a list in YAML or JSON")
	}
	for _, name := range names {
		f.CheckQueue("queues", name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

var (
	// unfilled matches what a shell, the kubelet or a template was meant to replace.
	unfilled = regexp.MustCompile(`\$[{(]|^\$[A-Z_]+$|\{\{|^<(no value|nil)>$`)
	quoted   = regexp.MustCompile(`^["'“‘]|["'”’]$`)
)

// CheckQueue is [Fields.CheckName], and also refuses what is plainly not the name that was meant.
func (f *Fields) CheckQueue(key, name string) string {
	switch {
	case unfilled.MatchString(name):
		f.Fail(key, "holds a variable or a template that nothing has filled in; write the names out")
	case quoted.MatchString(name):
		f.Fail(key, "has quotes as part of a name; leave them out")
	}
	return f.CheckName(key, name)
}
