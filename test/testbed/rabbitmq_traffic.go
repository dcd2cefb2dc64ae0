package testbed

import (
	"fmt"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// repeatEvery is how often a background client acts.
const repeatEvery = time.Second / 3

// repeat calls step in the background until it fails, the returned function is called, or the test ends.
func (v *Vhost) repeat(step func() error) (stop func()) {
	done, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		for {
			select {
			case <-done:
				return
			case <-time.After(repeatEvery):
			}
			if err := step(); err != nil {
				v.tb.Errorf("a background client of RabbitMQ failed: %v", err)
				return
			}
		}
	}()
	stop = sync.OnceFunc(func() {
		close(done)
		<-ended
	})
	v.tb.Cleanup(stop)
	return stop
}

// Trickle publishes three messages a second to a queue.
func (v *Vhost) Trickle(queue string) (stop func()) {
	v.tb.Helper()
	channel := v.open(ConsumerOptions{Name: "trickle"})
	return v.repeat(func() error { return channel.Publish("", queue, false, false, amqp.Publishing{}) })
}

// AckAtOnce consumes from the queues on one channel, and finishes each job the moment that it arrives.
func (v *Vhost) AckAtOnce(opts ConsumerOptions, queues ...string) {
	v.tb.Helper()
	channel := v.open(opts)
	for _, queue := range queues {
		deliveries, err := channel.Consume(queue, "", opts.AutoAck, false, false, false, nil)
		must(v.tb, err)
		go func() {
			for delivery := range deliveries {
				if !opts.AutoAck {
					_ = delivery.Ack(false) // it fails only as the test ends
				}
			}
		}()
	}
}

// PollAndPublish is a worker that three times a second publishes a message, takes
// it with basic.get and acks it, so that the queue is hardly ever seen to hold one.
func (v *Vhost) PollAndPublish(queue string) (stop func()) {
	v.tb.Helper()
	channel := v.open(ConsumerOptions{Name: "quick poller"})
	return v.repeat(func() error {
		if err := channel.Publish("", queue, false, false, amqp.Publishing{}); err != nil {
			return err
		}
		delivery, ok, err := channel.Get(queue, false)
		if !ok {
			return err
		}
		return delivery.Ack(false)
	})
}

// Poll starts a worker that calls basic.get three times a second, and acks nothing.
func (v *Vhost) Poll(queue string, opts ConsumerOptions) {
	v.tb.Helper()
	channel := v.open(opts)
	v.repeat(func() error {
		_, _, err := channel.Get(queue, false)
		return err
	})
}

// KeepTalking keeps the consumer's channel from hibernating, as a worker that publishes
// its progress does. Such a channel reports only at collect_statistics_interval.
func (v *Vhost) KeepTalking(c *Consumer) {
	v.repeat(func() error { return c.channel.Publish("", "nowhere", false, false, amqp.Publishing{}) })
}

// Crowd adds so many consumers, on empty queues of their own.
func (v *Vhost) Crowd(consumers int) {
	v.tb.Helper()
	const perQueue = 250 // a queue takes longer over each further one
	var channel *amqp.Channel
	for i := range consumers {
		queue := fmt.Sprint("crowd-", i/perQueue)
		if i%perQueue == 0 {
			v.Declare(queue, "classic")
			channel = v.open(ConsumerOptions{})
		}
		const noWait = true
		_, err := channel.Consume(queue, "", false, false, false, noWait, nil)
		must(v.tb, err)
	}
}
