package jobsystem

import (
	"slices"
	"strings"
	"time"

	"github.com/busyhold/busyhold/internal/transport/rabbit"
	"github.com/busyhold/busyhold/internal/transport/redis"
	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/celery"
)

// Celery is Python's job system, on RabbitMQ or Redis.
const Celery trigger.SystemName = "celery"

var celerySystem = System{
	System: trigger.System{
		Name: Celery, Title: "Celery", Transports: []*trigger.Transport{redis.Transport, rabbit.Transport},
		JobsPerPod: 1, DefaultQueue: "celery", ReadKeys: readCeleryKeys,
	},
	WaitsForJobs: true,
	Prefetches:   true,
	ReportDelay:  3 * time.Second,
	Open: func(c trigger.Connection, d Dialer) scalers.Source {
		if _, ok := c.Address.(rabbit.Address); ok {
			return celery.OnRabbitMQ(rabbitMQConfig(c, d))
		}
		return celery.OnRedis(celery.RedisConfig(redisConfig(c, d)))
	},
}

// readCeleryKeys also refuses early what the source would refuse at its first reading.
func readCeleryKeys(f *trigger.Fields, c *trigger.Connection, q *scalers.Query) {
	switch a := c.Address.(type) {
	case rabbit.Address:
		if a.AMQPURL == "" {
			f.Fail("url", "must start with amqp:// or amqps:// for source celery, whose heartbeats come over AMQP; the management API goes in managementUrl")
		}
	case redis.Address:
		if q.Pattern != nil {
			f.Fail("queuePattern", "does not work for Celery on Redis, which keeps no list of queues; name them in queues")
		}
		choosesVerification := f.Has("brokerCA") || f.Has("brokerInsecure")
		if a.TLS && !choosesVerification {
			c.Insecure = skipsVerification(f.URLs("url")[0])
		}
	}
	refuseSlips(f, q.Queues, "name each queue")
}

// skipsVerification reports whether the URL tells Celery to take any certificate.
func skipsVerification(u trigger.URL) bool {
	return slices.Contains([]string{"none", "cert_none"}, strings.ToLower(u.Option("ssl_cert_reqs")))
}
