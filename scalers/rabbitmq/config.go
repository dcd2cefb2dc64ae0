package rabbitmq

import "github.com/busyhold/busyhold/scalers/internal/rabbit"

// Config says how to reach one virtual host of a RabbitMQ cluster.
type Config = rabbit.Config

// The causes that an error from any source on RabbitMQ may wrap.
var (
	ErrUnreachable   = rabbit.ErrUnreachable
	ErrNoAnswer      = rabbit.ErrNoAnswer
	ErrWrongPassword = rabbit.ErrWrongPassword
	ErrOnlyLocalhost = rabbit.ErrOnlyLocalhost
	ErrNoVhost       = rabbit.ErrNoVhost
	ErrNoAccess      = rabbit.ErrNoAccess
)
