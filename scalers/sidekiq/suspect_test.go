package sidekiq

import (
	"regexp"
	"strings"
	"testing"

	"github.com/busyhold/busyhold/scalers"
)

// problem returns the query's problem of that kind, once every check has been made twice.
func (r *rig) problem(q scalers.Query, kind scalers.ProblemKind) string {
	r.read(q)
	r.now = r.now.Add(checkChoiceEvery)
	reading := r.read(q)
	return reading.Problem(kind)
}

func TestNamedQueueThatHasNeverBeenSeenIsAWarningUntilItIs(t *testing.T) {
	for name, use := range map[string]func(*rig){
		"a job comes and goes": func(r *rig) { r.passJob("critical:2") },
		"a job is due":         func(r *rig) { r.schedule("retry", "critical:2", 0, 1) },
		"a process serves it":  func(r *rig) { r.start("a", "critical:2") },
	} {
		t.Run(name, func(t *testing.T) {
			r, q := newRig(t), queues("critical:2")
			r.push("critical", 1)
			r.expect(q, counts{})
			if got := r.problem(q, scalers.SuspectQueue); !strings.Contains(got, `"critical:2"`) {
				t.Errorf("the warning is %q", got)
			}
			use(r)
			for range 2 {
				if got := r.problem(q, scalers.SuspectQueue); got != "" {
					t.Errorf("once it was seen, the warning is %q", got)
				}
				r.redis.FlushAll()
			}
		})
	}
}

func TestJobsThatWaitInAQueueThatTheWorkersServeAndNoTriggerSelectsAreAWarning(t *testing.T) {
	for name, c := range map[string]struct {
		query       scalers.Query
		selectedToo []string
		want        bool
	}{
		"forgotten":                   {query: queues("default"), want: true},
		"selected":                    {query: queues("default", "critical")},
		"selected by another trigger": {query: queues("default"), selectedToo: []string{"critical"}},
		"excluded":                    {query: scalers.Query{Pattern: regexp.MustCompile("^[cd]"), Exclude: regexp.MustCompile("^c")}},
		"served by other workers":     {query: queues("mail")},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.start("a", "default", "critical")
			r.start("b", "mail")
			r.push("critical", 1)
			r.read(queues(c.selectedToo...))
			if got := r.problem(c.query, scalers.SuspectQueue); strings.Contains(got, `"critical"`) != c.want || (got != "") != c.want {
				t.Errorf("the warning is %q", got)
			}
		})
	}
}

func TestInferredQueryOutlivesQueuesThatCannotBeRead(t *testing.T) {
	r := newRig(t)
	q := scalers.Query{Queues: []string{"default"}, Pattern: regexp.MustCompile(""), Inferred: true}
	r.push("mail", 2)
	r.push("broken", 1)
	r.redis.Del("queue:broken")
	r.must(r.redis.Set("queue:broken", "no list"))
	r.expect(q, counts{waiting: 2})
	if problems := r.read(q).Problems; len(problems) > 0 {
		t.Errorf("warned of a queue that nobody named: %v", problems)
	}

	r.redis.Del("queues")
	r.must(r.redis.Set("queues", "no set"))
	if warning := new(r.read(q)).Problem(scalers.SuspectQueue); !strings.Contains(warning, "cannot be listed") {
		t.Errorf("got the warning %q", warning)
	}
}
