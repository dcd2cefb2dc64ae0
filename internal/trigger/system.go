package trigger

import (
	"slices"
	"time"
)

// A SystemName names a job system, as the source key does.
type SystemName string

// The job systems.
const (
	// Sidekiq is Ruby's job system, on Redis.
	Sidekiq SystemName = "sidekiq"
	// RabbitMQ stands for any consumers of a RabbitMQ's queues.
	RabbitMQ SystemName = "rabbitmq"
	// Celery is Python's job system, on RabbitMQ or Redis.
	Celery SystemName = "celery"
)

// A System is what busyhold knows about a job system before it reads the broker.
type System struct {
	Name SystemName
	// Title is its name in a sentence.
	Title string
	// Transports are the kinds of broker that it runs on. The URL's scheme chooses one.
	Transports []*Transport
	// Keys are those that it takes beyond the common ones and its transports'.
	Keys []Key
	// JobsPerPod and DefaultQueue apply when a trigger leaves them out. With no
	// DefaultQueue, a trigger must select queues.
	JobsPerPod   float64
	DefaultQueue string
	// AnnouncesQueues means that its workers' heartbeats list their queues.
	AnnouncesQueues bool

	// ReportDelay is how late its broker may report a job that a worker has taken.
	ReportDelay time.Duration
	// HasShutdownTimeout means that a worker gives up on its jobs some time after
	// SIGTERM, which its command line has to raise.
	HasShutdownTimeout bool
	// Prefetches means that its workers may take jobs before they have a slot for them.
	Prefetches bool
}

// A Transport is a kind of broker, which several job systems may run on.
type Transport struct {
	Name string
	// Schemes are those of its URLs. SchemeAliases are accepted too, but never suggested.
	Schemes, SchemeAliases []string
	// BareAddresses means that host:port is enough, under KEDA's keys host and address.
	BareAddresses bool
	Keys          []Key
	DefaultVhost  string
	// StandInURL goes with any other keys. doctor parses it in place of a URL that it cannot see.
	StandInURL string
}

var (
	systems    = []System{sidekiqSystem, rabbitMQSystem, celerySystem}
	transports = []*Transport{redisTransport, rabbitMQTransport}
)

// Lookup returns the system of that name, or the zero System.
func Lookup(name SystemName) System {
	for _, s := range systems {
		if s.Name == name {
			return s
		}
	}
	return System{}
}

// SystemsOn names the systems that run on a transport.
func SystemsOn(t *Transport) []SystemName {
	return systemsWhere(func(s System) bool { return slices.Contains(s.Transports, t) })
}

// onlyFor names the systems that take a key, and is empty for a common one.
func onlyFor(k Key) []SystemName {
	return systemsWhere(func(s System) bool {
		return k.in(s.Keys) || slices.ContainsFunc(s.Transports, func(t *Transport) bool { return k.in(t.Keys) })
	})
}

func systemsWhere(holds func(System) bool) (names []SystemName) {
	for _, s := range systems {
		if holds(s) {
			names = append(names, s.Name)
		}
	}
	return names
}
