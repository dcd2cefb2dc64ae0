// Package rabbitmq counts the ready and unacked messages in one virtual host,
// and finds the connections that hold them.
//
// The counts come from the management API. Some are live, and some are seconds
// late, so a reading gives both their date and that of the last sign that a message
// was taken. The channels' statistics, which are always late, say who holds what.
// AMQP only shows sooner that a message is ready.
package rabbitmq

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"time"

	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/internal/rabbit"
)

// defaultTimeout stands in for the deadline of a Read that has none.
const defaultTimeout = 5 * time.Second

// An asker is a [prober], or a test's stand-in for one.
type asker interface {
	ask(queue string, now time.Time) probe
}

type source struct {
	vhost      string
	api        *rabbit.Client
	background *background

	cluster *cluster
	catalog *catalog
	poller  *poller
	tracer  *tracer
	sampler *sampler
	prober  asker

	// connectedAt is the first Read that worked, and recoveredAt the first after one that failed.
	connectedAt, recoveredAt time.Time
	lastReadFailed           bool
}

// New returns a source for the virtual host that cfg names. It connects at its first Read.
func New(cfg Config) scalers.Source {
	cfg.Vhost = cmp.Or(cfg.Vhost, "/")
	if cfg.Dial == nil {
		cfg.Dial = new(net.Dialer).DialContext
	}
	api, background, catalog := rabbit.NewClient(cfg), newBackground(), newCatalog()
	cluster := &cluster{api: api, background: background}
	return &source{
		vhost:      cfg.Vhost,
		api:        api,
		background: background,
		cluster:    cluster,
		catalog:    catalog,
		poller:     newPoller(api, background, cluster, catalog),
		tracer:     &tracer{api: api, background: background, cluster: cluster, catalog: catalog, list: &channelList{}},
		sampler:    &sampler{api: api, background: background, catalog: catalog},
		prober:     newProber(cfg, background),
	}
}

func (s *source) Close() error {
	s.background.Stop()
	s.api.Close()
	return nil
}

func (s *source) Read(ctx context.Context, queries []scalers.Query) ([]scalers.Reading, error) {
	r := s.newRound(ctx, queries)
	pace, err := s.poller.poll(ctx, r)
	if ctx.Err() != nil {
		return nil, fmt.Errorf("reading RabbitMQ: %w", ctx.Err())
	}
	if err != nil {
		s.lastReadFailed = true
		return nil, err
	}
	s.noteSuccess(r.start)
	s.tracer.poll(ctx, r.deadline(70))
	if s.tracer.user.Monitors {
		s.cluster.Poll(ctx, r.deadline(80))
	}
	s.sampler.poll(r.start, s.tracer.list.hasPollers())
	s.probe(r, pace)

	now := time.Now()
	roster, readings := s.roster(now), make([]scalers.Reading, len(queries))
	for i, query := range queries {
		readings[i] = s.reading(query, r.selections[i], roster, now)
	}
	return readings, nil
}

func (s *source) newRound(ctx context.Context, queries []scalers.Query) *round {
	r := &round{
		start: time.Now(), timeout: defaultTimeout,
		catalog: s.catalog, queries: queries, selections: make([]*selection, len(queries)),
	}
	if deadline, ok := ctx.Deadline(); ok {
		r.timeout = deadline.Sub(r.start)
	}
	s.catalog.forgetUnused(r.start)
	for i, query := range queries {
		r.selections[i] = s.catalog.selection(query, r.start)
		r.fresh = r.fresh || query.Fresh
	}
	return r
}

func (s *source) noteSuccess(now time.Time) {
	if s.connectedAt.IsZero() {
		s.connectedAt = now
	}
	if !s.lastReadFailed {
		return
	}
	// Any queue may have handed out a message while the broker could not be read.
	s.lastReadFailed, s.recoveredAt = false, now
	for _, q := range s.catalog.queues {
		q.noteTake(now)
	}
}

// probe asks over AMQP about the wanted queues whose counts are not live at every Read.
func (s *source) probe(r *round, pace pace) {
	for _, q := range r.wanted() {
		var answer probe
		if q.err == nil && s.safeToDeclare(q) && !s.poller.isAlwaysLive(q, pace) {
			answer = s.prober.ask(q.name, r.start)
		}
		q.applyProbe(answer)
	}
}

// safeToDeclare reports whether a passive declare leaves the queue as it is. It
// would renew a classic queue's expiry, which only the queue's details rule out.
func (s *source) safeToDeclare(q *queue) bool {
	if q.kind == rabbit.Classic {
		// Among many queues the details are not kept up to date.
		return q.traffic.details.Permanent && s.catalog.fewInUse()
	}
	return q.kind == rabbit.Quorum
}
