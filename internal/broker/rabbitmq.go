package broker

import (
	"errors"
	"net"
	"strings"

	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/celery"
	"github.com/busyhold/busyhold/scalers/rabbitmq"
)

func (d *dialer) onRabbitMQ(a trigger.RabbitMQAddress) scalers.Source {
	c := d.connection
	config := rabbitmq.Config{
		ManagementURL: a.ManagementURL, AMQPURL: a.AMQPURL, Vhost: c.Vhost, Username: c.Username, Password: c.Password.Reveal(),
		OtherManagementURLs: strings.Fields(a.OtherManagementURLs), OtherAMQPURLs: strings.Fields(a.OtherAMQPURLs),
		TLS: d.tls, Dial: d.dial,
	}
	if c.Source == trigger.Celery {
		return celery.OnRabbitMQ(config)
	}
	return rabbitmq.New(config)
}

func adviceOnRabbitMQ(err error, c trigger.Connection, a trigger.RabbitMQAddress, hasWorked bool) string {
	cause, _ := errors.AsType[*net.OpError](err)
	_, unknownHost := errors.AsType[*net.DNSError](err)
	dialFailed := errors.Is(err, rabbitmq.ErrUnreachable) && cause != nil && cause.Op == "dial"
	loginRefused := errors.Is(err, rabbitmq.ErrWrongPassword) || errors.Is(err, rabbitmq.ErrOnlyLocalhost)
	noSuchVhost := errors.Is(err, rabbitmq.ErrNoVhost) || errors.Is(err, rabbitmq.ErrNoAccess)
	switch {
	case loginRefused && c.Username == trigger.Guest && c.Password == trigger.NewSecret(trigger.Guest):
		return "the login is the default, guest; if you gave another, " + trigger.LostOnTheWay
	case noSuchVhost && strings.LastIndex(c.Vhost, "/") > 0:
		return "all of the URL's path is taken for the vhost; if only its first part is, set vhost to that"
	case hasWorked, unknownHost, !dialFailed:
		return ""
	case a.AMQPURL == "":
		return "if RabbitMQ is up, enable its rabbitmq_management plugin, or correct the port in url"
	}
	return "if RabbitMQ is up, enable its rabbitmq_management plugin, or set managementUrl to where that listens"
}
