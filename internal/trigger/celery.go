package trigger

import (
	"slices"
	"strings"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

var celerySystem = System{
	Name: Celery, Title: "Celery", Transports: []*Transport{redisTransport, rabbitMQTransport},
	JobsPerPod: 1, DefaultQueue: "celery",
	ReportDelay: 3 * time.Second, Prefetches: true,
}

// readCeleryKeys also refuses early what the source would refuse at its first reading.
func readCeleryKeys(f *fields, c *Connection, q *scalers.Query) {
	switch a := c.Address.(type) {
	case RabbitMQAddress:
		if a.AMQPURL == "" {
			f.fail("url", "must start with amqp:// or amqps:// for source celery, whose heartbeats come over AMQP; the management API goes in managementUrl")
		}
	case RedisAddress:
		if q.Pattern != nil {
			f.fail("queuePattern", "does not work for Celery on Redis, which keeps no list of queues; name them in queues")
		}
		choosesVerification := f.has("brokerCA") || f.has("brokerInsecure")
		if a.TLS && !choosesVerification {
			c.Insecure = skipsVerification(f.urls("url")[0])
		}
	}
	refuseSlips(f, q.Queues, "name each queue")
}

// skipsVerification reports whether the URL tells Celery to take any certificate.
func skipsVerification(u brokerURL) bool {
	return slices.Contains([]string{"none", "cert_none"}, strings.ToLower(u.option("ssl_cert_reqs")))
}
