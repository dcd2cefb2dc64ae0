package rabbitmq

import (
	"fmt"
	"testing"
	"time"

	"github.com/busyhold/busyhold/scalers/internal/rabbit"
)

// The tests of a real AMQP connection are in the test module.

// idleProber never connects, so that a test can record the answers itself.
func idleProber() *prober {
	background := newBackground()
	background.Stop()
	return newProber(Config{AMQPURL: "amqp://rabbit"}, background)
}

func TestAnswerThatIsNotRenewedExpires(t *testing.T) {
	p, now := idleProber(), time.Now()
	p.ask("a", now)
	p.record("a", probe{Ready: 1, At: now})
	if got := p.ask("a", now.Add(probeLife)); got.Ready != 1 {
		t.Errorf("a recent answer is %+v", got)
	}
	if got := p.ask("a", now.Add(probeLife+time.Second)); got != (probe{}) {
		t.Errorf("an old answer is %+v", got)
	}
}

func TestRefusedDeclaresAreRetriedOneAMinuteAndReported(t *testing.T) {
	const queues, minutes = 50, 10
	p, start := idleProber(), time.Now()
	declares := map[bool]int{} // by whether they are allowed
	for now := start; now.Sub(start) < minutes*time.Minute+30*time.Second; now = now.Add(probeInterval) {
		p.ask("allowed", now)
		for i := range queues {
			if got := p.ask(fmt.Sprint(i), now); got.Err == nil && now.Sub(start) > 2*time.Second {
				t.Fatalf("after %v, the refusal of queue %d is not reported", now.Sub(start), i)
			}
		}
		for _, name := range p.nextBatch(now) {
			answer := probe{At: now}
			if name != "allowed" {
				answer.Err = rabbit.ErrDeclareRefused
			}
			declares[answer.Err == nil]++
			p.record(name, answer)
		}
	}
	if declares[false] != queues+minutes || declares[true] < 4*60*minutes {
		t.Errorf("%d declares were refused, and %d allowed", declares[false], declares[true])
	}
}
