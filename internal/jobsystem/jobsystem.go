// Package jobsystem is the registry of job systems. Everything else that
// depends on the source key looks it up here, so that adding a job system takes
// a package under scalers and one entry in [Builtin].
package jobsystem

//go:generate go test -run TestReferenceIsCurrent -update

import (
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

// Builtin holds the job systems that busyhold serves.
var Builtin = NewRegistry(sidekiqSystem, rabbitMQSystem, celerySystem)

// A System is all that busyhold knows about a job system.
type System struct {
	trigger.System
	// ReportDelay is how late its broker may report a job that a worker has taken.
	ReportDelay time.Duration
	// WaitsForJobs means that its workers let running jobs end after SIGTERM. Otherwise that is up to the user's code.
	WaitsForJobs bool
	// HasShutdownTimeout means that a worker gives up on its jobs some time after
	// SIGTERM, which its command line has to raise. Others are taken to finish them.
	HasShutdownTimeout bool
	// Prefetches means that its workers may take jobs before they have a slot for them.
	Prefetches bool
	// Open returns a source without doing any I/O. The type of the connection's
	// Address says which of the system's transports the URL chose.
	Open func(trigger.Connection, Dialer) scalers.Source
}

// A Dialer is how a source must connect, for busyhold to resolve short hosts and to advise on TLS.
type Dialer struct {
	// TLS is nil for plain text. The source applies it to what Dial returns.
	TLS  *tls.Config
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
}

// A Registry is a set of job systems, with the parser for their triggers.
type Registry struct {
	*trigger.Parser
	Systems []System
}

// NewRegistry returns a registry of the systems.
func NewRegistry(systems ...System) *Registry {
	syntaxes := make([]trigger.System, len(systems))
	for i, s := range systems {
		syntaxes[i] = s.System
	}
	return &Registry{Parser: trigger.NewParser(syntaxes...), Systems: systems}
}

// Lookup returns the system of that name, or the zero System.
func (r *Registry) Lookup(name trigger.SystemName) System {
	for _, s := range r.Systems {
		if s.Name == name {
			return s
		}
	}
	return System{}
}

// UsualTransport is a system's first, or the first system's if the name is unknown.
func (r *Registry) UsualTransport(name trigger.SystemName) *trigger.Transport {
	if s := r.Lookup(name); s.Name != "" {
		return s.Transports[0]
	}
	return r.Systems[0].Transports[0]
}
