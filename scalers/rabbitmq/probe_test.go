package rabbitmq

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// The tests of a real AMQP connection are in the test module.

func (r *rig) connectAMQP(url string) *prober {
	r.connect(func(c *Config) { c.AMQPURL = url })
	return r.source.(*source).prober
}

func TestAMQPTroubleNeitherFailsNorDelaysTheCounts(t *testing.T) {
	for _, url := range []string{"amqp://amqp:5672", "amqp://refuses:5672", "nonsense"} {
		withRig(t, "4.2.5", func(r *rig) {
			r.connectAMQP(url)
			r.declare(quorum, "a")
			for range 60 {
				r.within(pollInterval+10*time.Millisecond, shows(0, 0), named("a"))
			}
			r.next(lacks("amqp-probe", "cannot connect over AMQP"), named("a"))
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
		p := r.connectAMQP("amqp://refuses:5672")
		says := func(ready int) { p.record("a", probe{ready: ready, at: time.Now()}) }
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

func TestDeclareThatIsNotRenewedExpires(t *testing.T) {
	eachVersion(t, func(r *rig) {
		p := r.connectAMQP("amqp://refuses:5672")
		r.declare(quorum, "a")
		r.poll(named("a"))
		p.record("a", probe{ready: 1, at: time.Now()})
		r.next(shows(1, 0), named("a"))
		r.within(20*time.Second, asleep, named("a"))
	})
}

func TestDeclareSparesLiveQueuesAndThoseThatItWouldKeepAlive(t *testing.T) {
	eachVersion(t, func(r *rig) {
		p := r.connectAMQP("amqp://refuses:5672")
		r.crowd(1000)
		r.declare(quorum, "quorum")
		r.declare(classic, "plain", "expires", "policy", "exclusive")
		r.queues["expires"].extra = object{"arguments": object{"x-expires": 60000}}
		r.queues["policy"].extra = object{"policy": "any"}
		r.queues["exclusive"].extra = object{"exclusive": true}
		r.after(20*time.Second, each([]string{"quorum", "plain", "expires", "policy", "exclusive"})...)

		want := []string{"quorum"}
		if r.old {
			want = []string{"plain", "quorum"}
		}
		if diff := cmp.Diff(want, slices.Sorted(slices.Values(p.batch(time.Now())))); diff != "" {
			r.Error(diff)
		}
	})
}
