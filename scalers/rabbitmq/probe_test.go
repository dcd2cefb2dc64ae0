package rabbitmq

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// The tests of a real AMQP connection are in the test module.

// A fakeProber gives every queue the same answer, and notes which it was asked about.
type fakeProber struct {
	answer probe
	asked  map[string]bool
}

func (p *fakeProber) ask(queue string, _ time.Time) probe {
	p.asked[queue] = true
	return p.answer
}

func (r *rig) fakeProber() *fakeProber {
	p := &fakeProber{asked: map[string]bool{}}
	r.source.(*source).prober = p
	return p
}

func TestAMQPTroubleNeitherFailsNorDelaysTheCounts(t *testing.T) {
	for _, url := range []string{"amqp://amqp:5672", "amqp://refuses:5672", "nonsense"} {
		withRig(t, "4.2.5", func(r *rig) {
			r.connect(func(c *Config) { c.AMQPURL = url })
			r.declare(quorum, "a")
			for range 60 {
				r.within(pollInterval+10*time.Millisecond, shows(0, 0), named("a"))
			}
			r.next(refuses("cannot connect over AMQP"), named("a"))
			r.with(func() {
				if attempts := r.dialled["amqp:5672"] + r.dialled["refuses:5672"]; attempts > 3 || attempts == 1 {
					r.Errorf("connected %d times in 30 s", attempts)
				}
			})
		})
	}
}

func TestOnlyAPositiveDeclareIsTrusted(t *testing.T) {
	eachVersion(t, func(r *rig) {
		p := r.fakeProber()
		says := func(ready int) { p.answer = probe{Ready: ready, At: time.Now()} }
		r.declare(quorum, "a")
		r.within(15*time.Second, asleep, named("a"))

		says(1)
		r.next(shows(1, 0), named("a"))
		// A worker took it, which the counts do not show yet.
		says(0)
		r.throughout(11*time.Second, awake, named("a"))
		r.within(2*time.Second, asleep, named("a"))

		r.add("a", 4, 0)
		r.after(6*time.Second, named("a"))
		says(0)
		r.next(shows(4, 0), named("a"))
	})
}

func TestDeclareSparesLiveQueuesAndThoseThatItWouldKeepAlive(t *testing.T) {
	eachVersion(t, func(r *rig) {
		p := r.fakeProber()
		r.crowd(1000)
		r.declare(quorum, "quorum")
		r.declare(classic, "plain", "expires", "policy", "unreported", "exclusive")
		r.queues["expires"].extra = object{"arguments": object{"x-expires": 60000}}
		// The totals do not show an operator policy.
		r.queues["policy"].details = object{"operator_policy": "tidy", "effective_policy_definition": object{"expires": 60000}}
		r.queues["unreported"].details = object{"effective_policy_definition": nil}
		r.queues["exclusive"].extra = object{"exclusive": true}
		queries := each([]string{"quorum", "plain", "expires", "policy", "unreported", "exclusive"})
		r.after(30*time.Second, queries...)

		want := []string{"quorum"}
		if r.old {
			want = []string{"plain", "quorum"}
		}
		if diff := cmp.Diff(want, slices.Sorted(maps.Keys(p.asked))); diff != "" {
			r.Error(diff)
		}
	})
}
