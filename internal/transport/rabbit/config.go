// Package rabbit talks to one virtual host of a RabbitMQ cluster: it calls the
// management API, probes queues over AMQP, and paces both so that they cost the
// broker little. What the replies mean for a workload is left to its callers.
package rabbit

import (
	"context"
	"crypto/tls"
	"net"
)

// Config says how to reach the virtual host. Its fields are documented on
// rabbitmq.Config, but here Vhost and Dial must be set.
type Config struct {
	ManagementURL, AMQPURL string
	Username, Password     string
	Vhost                  string
	TLS                    *tls.Config
	Dial                   dialFunc
}

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)
