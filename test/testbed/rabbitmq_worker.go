package testbed

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
)

// workerEnv makes [Main] act as a worker instead of running the tests.
const workerEnv = "TESTBED_RABBITMQ_WORKER"

type workerOrder struct {
	Broker, Vhost, Queue string
	Options              ConsumerOptions
}

// StartWorker is [Vhost.Consume] in a process of its own, for a test to kill.
// It prints "took a message" for each, and acks none. The package needs [Main].
func (v *Vhost) StartWorker(queue string, opts ConsumerOptions) *Process {
	v.tb.Helper()
	order, err := json.Marshal(workerOrder{v.Broker.AMQP, v.Name, queue, opts})
	must(v.tb, err)
	self, err := os.Executable()
	must(v.tb, err)
	// Without Main it ends at once, instead of running the tests again.
	cmd := exec.Command(self, "-test.run=^$")
	cmd.Env = append(os.Environ(), workerEnv+"="+string(order))
	worker := Start(v.tb, "worker on "+queue, cmd)
	worker.AwaitOutput(v.tb, "consuming")
	return worker
}

// work returns only when it has failed.
func work(text string) error {
	var order workerOrder
	if err := json.Unmarshal([]byte(text), &order); err != nil {
		return err
	}
	conn, err := order.Options.dial(order.Broker, order.Vhost)
	if err != nil {
		return err
	}
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	deliveries, err := order.Options.consume(channel, order.Queue)
	if err != nil {
		return err
	}
	fmt.Println("consuming")
	for range deliveries {
		fmt.Println("took a message")
	}
	return errors.New("the consumer was cancelled")
}
