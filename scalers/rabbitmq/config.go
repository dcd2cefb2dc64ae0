package rabbitmq

import (
	"context"
	"crypto/tls"
	"net"
)

// Config says how to reach one virtual host of a RabbitMQ cluster.
type Config struct {
	// ManagementURL is http(s)://host:port with any path prefix, without credentials or /api.
	ManagementURL string
	// AMQPURL is amqp(s)://host:port, without credentials or vhost. It is
	// optional, and makes quorum queues wake faster.
	AMQPURL string

	Username, Password string
	Vhost              string

	// TLS applies to https and amqps, and may be nil. An empty ServerName
	// means the host being dialled.
	TLS *tls.Config
	// Dial opens a TCP connection. If nil, a [net.Dialer] does.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
}
