// Package rabbitmq counts the ready and unacked messages in one virtual host,
// and finds the connections that hold them.
//
// The counts come from the management API. AMQP only shows sooner that a
// message is ready.
package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/busyhold/busyhold/internal/transport/rabbit"
	"github.com/busyhold/busyhold/scalers"
)

// defaultPatience stands in for the deadline of a Read that has none.
const defaultPatience = 5 * time.Second

// A prober is a [rabbit.Prober], or a test's stand-in for one.
type prober interface {
	Ask(queue string, now time.Time) rabbit.Probe
}

type source struct {
	vhost  string
	api    *rabbit.Client
	bg     *rabbit.Background
	poller *poller
	tracer *tracer
	prober prober

	// connectedAt is the first Read that worked, and recoveredAt the first after one that failed.
	connectedAt, recoveredAt time.Time
	failed                   bool
}

// New returns a source for the virtual host that cfg names. It connects at its first Read.
func New(cfg Config) scalers.Source {
	cfg.Vhost = cmp.Or(cfg.Vhost, "/")
	if cfg.Dial == nil {
		cfg.Dial = new(net.Dialer).DialContext
	}
	api, bg := rabbit.NewClient(rabbit.Config(cfg)), rabbit.NewBackground()
	return &source{
		vhost:  cfg.Vhost,
		api:    api,
		bg:     bg,
		poller: &poller{api: api, bg: bg, catalog: newCatalog(), spot: rate.NewLimiter(spotRate, spotRate)},
		tracer: &tracer{api: api, bg: bg, roster: &roster{}, err: errNotTraced},
		prober: rabbit.NewProber(rabbit.Config(cfg), bg),
	}
}

func (s *source) Close() error {
	s.bg.Stop()
	s.api.Close()
	return nil
}

func (s *source) Read(ctx context.Context, queries []scalers.Query) ([]scalers.Snapshot, error) {
	r := round{start: time.Now(), patience: defaultPatience, traced: s.tracer.trouble() == ""}
	if deadline, ok := ctx.Deadline(); ok {
		r.patience = deadline.Sub(r.start)
	}
	catalog := s.poller.catalog
	catalog.forget(r.start)
	selections := make([]*selection, len(queries))
	for i, query := range queries {
		selections[i] = catalog.selection(query, r.start)
		r.fresh = r.fresh || query.Fresh
	}
	wanted := make([]*queue, 0, len(queries))
	r.wanted = func() []*queue {
		wanted = wanted[:0]
		for i, query := range queries {
			catalog.resolve(selections[i], query)
			wanted = append(wanted, selections[i].queues...)
		}
		return wanted
	}

	pace, err := s.poller.poll(ctx, r)
	if ctx.Err() != nil {
		return nil, fmt.Errorf("reading RabbitMQ: %w", ctx.Err())
	}
	if err != nil {
		s.failed = true
		return nil, err
	}
	s.succeeded(r.start)
	s.trace(ctx, r)
	s.probe(r, pace)

	snapshots := make([]scalers.Snapshot, len(queries))
	for i, query := range queries {
		snapshots[i] = s.snapshot(query, selections[i], r.start)
	}
	return snapshots, nil
}

func (s *source) succeeded(now time.Time) {
	if s.connectedAt.IsZero() {
		s.connectedAt = now
	}
	if s.failed {
		s.failed, s.recoveredAt = false, now
		for _, q := range s.poller.queues {
			q.takenAt = now
			q.stir(now)
		}
	}
}

func (s *source) trace(ctx context.Context, r round) {
	s.collectTrace()
	// Only the first answer waits, since it would otherwise show no workers at all.
	if s.tracer.begin() {
		s.tracer.call.Await(ctx, r.by(40))
		s.collectTrace()
	}
}

// collectTrace also lets deliveries stir a queue: short jobs can fall between all of its late counts.
func (s *source) collectTrace() {
	before := s.tracer.roster
	if !s.tracer.collect() {
		return
	}
	for name, consumers := range before.consumers {
		if q := s.poller.queues[name]; q != nil && s.tracer.consumers[name] < consumers {
			q.leftAt = s.tracer.at
		}
	}
	// The news is late itself, but must last until the channel's next report.
	const age = 4 * time.Second
	for _, ch := range s.tracer.channels {
		if !ch.fed || ch.gets || len(ch.queues) != 1 {
			continue
		}
		for name := range ch.queues {
			if q := s.poller.queues[name]; q != nil {
				q.stir(s.tracer.at.Add(-age))
			}
		}
	}
}

// probe consults AMQP about the wanted queues whose counts are not live at every Read.
func (s *source) probe(r round, pace rabbit.Pace) {
	classicLive := pace.ListInterval <= rabbit.EveryPoll || pace.LiveSingles && pace.SingleInterval <= rabbit.EveryPoll && !s.poller.listOnly
	for _, q := range r.wanted() {
		var answer rabbit.Probe
		if q.err == nil && q.declarable && (q.late || !classicLive) {
			answer = s.prober.Ask(q.name, r.start)
		}
		q.takeProbe(answer)
	}
}

func (s *source) snapshot(query scalers.Query, sel *selection, now time.Time) scalers.Snapshot {
	if query.Pattern != nil && !s.poller.named {
		return scalers.Snapshot{Err: fmt.Errorf("listing the queues: %w", rabbit.ErrOverdue)}
	}
	recent := func(t time.Time) bool { return now.Sub(t) < settleTime }
	snap := scalers.Snapshot{Recovering: recent(s.recoveredAt)}
	v := view{roster: s.tracer.roster, selection: sel, queues: s.poller.queues}
	var failure error
	for _, q := range sel.queues {
		if err := s.fault(q, query); err != nil {
			if errors.Is(err, scalers.ErrUnsuitable) {
				return scalers.Snapshot{Err: err}
			}
			failure = cmp.Or(failure, err)
			continue
		}
		if !q.exists() {
			if slices.Contains(query.Queues, q.name) {
				snap.Queues = append(snap.Queues, scalers.Queue{Name: q.name})
				snap.Wake = query.Missing == scalers.MissingWakes
			}
			continue
		}
		snap.Queues = append(snap.Queues, scalers.Queue{Name: q.name, Waiting: q.waiting(), Running: q.unacked})
		if q.unsure() {
			snap.Unsure, snap.UnsureSince = true, earlier(snap.UnsureSince, q.trueAt())
		}
		v.countedAt = earlier(v.countedAt, q.trueAt())
		snap.Recovering = snap.Recovering || recent(q.healedAt) || q.late && recent(s.connectedAt)
		v.running += q.unacked
		v.takenAt = later(v.takenAt, q.takenAt)
	}
	if failure != nil {
		return scalers.Snapshot{Err: failure}
	}
	v.empty = v.running == 0 && !snap.Unsure
	if v.empty {
		sel.emptyAt = v.countedAt
	}
	workers, held := v.workers()
	snap.Workers, snap.Clients, snap.FailedDefences = workers, v.clients, s.failedDefences(sel)
	snap.Untraced = cmp.Or(s.tracer.trouble(), sel.short.observe(v.running, held, now, v.at))
	return snap
}

// failedDefences names the safeguards of the selected queues that do not work at the moment.
func (s *source) failedDefences(sel *selection) (failed []scalers.FailedDefence) {
	for _, q := range sel.queues {
		if q.probeErr != nil {
			cause := fmt.Sprintf("queue %q wakes only when its counts arrive, seconds late: %v", q.name, q.probeErr)
			failed = append(failed, scalers.FailedDefence{Name: "amqp-probe", Cause: cause})
			break
		}
	}
	if trouble := s.tracer.trouble(); trouble != "" && !errors.Is(s.tracer.err, errNotTraced) {
		failed = append(failed, scalers.FailedDefence{Name: "channel-tracing", Cause: trouble})
	}
	return failed
}

// fault says why the queue leaves the query without an answer.
func (s *source) fault(q *queue, query scalers.Query) error {
	err := q.err
	if q.single.Running() && q.readAt.Before(q.single.Started()) {
		err = rabbit.ErrOverdue
	}
	if err == nil {
		return nil
	}
	named := slices.Contains(query.Queues, q.name)
	switch {
	case errors.Is(err, errMissing) && (!named || query.Missing != scalers.MissingIsError):
		return nil
	case errors.Is(err, errMissing):
		return fmt.Errorf("queue %q does not exist in vhost %q; if the workers declare it, set missingQueue to wake", q.name, s.vhost)
	case errors.Is(err, scalers.ErrUnsuitable) && !named:
		return fmt.Errorf("queue %q: %w; leave it out with excludePattern", q.name, err)
	}
	return fmt.Errorf("queue %q: %w", q.name, err)
}
