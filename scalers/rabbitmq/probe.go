package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	probeInterval = 250 * time.Millisecond
	// probeBatch queues are asked in each interval. With more than maxProbed
	// a queue's turn would come no sooner than its counts.
	probeBatch = 12
	maxProbed  = 16 * probeBatch
	// probeTimeout ends a connection that hangs, and probeLife an answer that is not renewed.
	probeTimeout = 3 * time.Second
	probeLife    = 5 * time.Second
	// probeRest keeps a refused login or declare from flooding the broker's log.
	probeRest = 15 * time.Second
	// refusalRest is the time between retries, of all queues together, of a declare that the user may not make.
	refusalRest = time.Minute
)

var errDeclareRefused = errors.New("the RabbitMQ user has no permission on the queue, which a passive declare needs from 4.2.6")

// A probe is the answer to one passive declare.
type probe struct {
	ready int
	at    time.Time
	err   error
}

// A prober asks over AMQP how many messages are ready, which is live where the
// management API is late. It runs by itself, and its failures fail no
// reading, because the counts only arrive later without it.
type prober struct {
	cfg   Config
	bg    *background
	begin sync.Once

	mu      sync.Mutex
	targets map[string]*target
	// connectErr is why there is no connection.
	connectErr error
	// refusedAt is when a declare was last refused for want of a permission.
	refusedAt time.Time
}

type target struct {
	probe
	wantedAt, nextAt time.Time
}

// ask keeps the queue probed for a while, and returns its last answer if that is recent.
func (p *prober) ask(name string, now time.Time) probe {
	if p.cfg.AMQPURL == "" {
		return probe{}
	}
	p.begin.Do(func() { p.bg.group.Go(func() { p.run(p.bg.ctx) }) })
	p.mu.Lock()
	defer p.mu.Unlock()
	t := p.targets[name]
	if t == nil {
		t = &target{}
		p.targets[name] = t
	}
	t.wantedAt = now
	if now.Sub(t.at) > probeLife {
		return probe{err: cmp.Or(p.connectErr, t.err)}
	}
	return t.probe
}

// batch returns the queues that have waited longest for their turn.
func (p *prober) batch(now time.Time) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.targets, func(_ string, t *target) bool { return now.Sub(t.wantedAt) > inUse })
	if len(p.targets) > maxProbed {
		p.connectErr = nil
		return nil
	}
	var due []string
	for name, t := range p.targets {
		if !t.nextAt.After(now) {
			due = append(due, name)
		}
	}
	slices.SortFunc(due, func(a, b string) int { return p.targets[a].nextAt.Compare(p.targets[b].nextAt) })
	mayRetry := now.Sub(p.refusedAt) >= refusalRest
	var batch []string
	for _, name := range due {
		if errors.Is(p.targets[name].err, errDeclareRefused) {
			if !mayRetry {
				continue
			}
			mayRetry = false
		}
		batch = append(batch, name)
	}
	return batch[:min(len(batch), probeBatch)]
}

func (p *prober) record(name string, answer probe) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t := p.targets[name]
	t.probe, t.nextAt = answer, answer.at
	if answer.err != nil {
		t.nextAt = answer.at.Add(probeRest)
	}
	if errors.Is(answer.err, errDeclareRefused) {
		p.refusedAt = answer.at
	}
}

func (p *prober) recordConnection(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.connectErr = err
}

func (p *prober) run(ctx context.Context) {
	var s *session
	defer func() { s.close() }()
	for pause := time.Duration(0); sleep(ctx, pause); {
		pause = probeInterval
		for _, name := range p.batch(time.Now()) {
			if s == nil || s.conn.IsClosed() {
				s.close()
				var err error
				s, err = connect(ctx, p.cfg)
				p.recordConnection(err)
				if err != nil {
					pause = probeRest
					break
				}
			}
			at := time.Now()
			ready, err := s.declare(name)
			p.record(name, probe{ready, at, err})
		}
	}
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// A session is one AMQP connection. The library's calls take no context, so
// closing the socket is what ends one that hangs.
type session struct {
	socket  net.Conn
	conn    *amqp.Connection
	channel *amqp.Channel
	release func() bool
}

func connect(ctx context.Context, cfg Config) (*session, error) {
	s := &session{}
	settings := amqp.Config{
		SASL:            []amqp.Authentication{&amqp.PlainAuth{Username: cfg.Username, Password: cfg.Password}},
		Vhost:           cfg.Vhost,
		TLSClientConfig: cfg.TLS.Clone(),
		Properties:      amqp.Table{"connection_name": "busyhold"},
		Dial: func(network, addr string) (net.Conn, error) {
			dialing, cancel := context.WithTimeout(ctx, probeTimeout)
			defer cancel()
			socket, err := cfg.Dial(dialing, network, addr)
			if err != nil {
				return nil, err
			}
			s.socket = socket
			// The delay leaves time to say goodbye, which spares the broker's log a warning.
			s.release = context.AfterFunc(ctx, func() { time.AfterFunc(probeInterval, s.cut) })
			// The library lifts this deadline once the handshake is done.
			return socket, socket.SetDeadline(time.Now().Add(probeTimeout))
		},
	}
	conn, err := amqp.DialConfig(cfg.AMQPURL, settings)
	if err != nil {
		s.close()
		return nil, fmt.Errorf("cannot connect over AMQP: %w", amqpError(err))
	}
	s.conn = conn
	return s, nil
}

// amqpError leaves out the broker's own words, which may hold anything.
func amqpError(err error) error {
	refusal, ok := errors.AsType[*amqp.Error](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, amqp.ErrCredentials), errors.Is(err, amqp.ErrVhost), errors.Is(err, amqp.ErrSASL):
		return errors.New(refusal.Reason)
	case refusal.Server:
		return fmt.Errorf("RabbitMQ refused with code %d", refusal.Code)
	}
	return errors.New("the connection was closed, or gave no answer")
}

func (s *session) declare(name string) (int, error) {
	defer time.AfterFunc(probeTimeout, s.cut).Stop()
	// A refused declare closes its channel.
	if s.channel == nil || s.channel.IsClosed() {
		channel, err := s.conn.Channel()
		if err != nil {
			return 0, fmt.Errorf("cannot open an AMQP channel: %w", amqpError(err))
		}
		s.channel = channel
	}
	q, err := s.channel.QueueDeclarePassive(name, false, false, false, false, nil)
	if refusal, ok := errors.AsType[*amqp.Error](err); ok && refusal.Code == amqp.AccessRefused {
		return 0, errDeclareRefused
	}
	if err != nil {
		return 0, fmt.Errorf("the passive declare failed: %w", amqpError(err))
	}
	return q.Messages, nil
}

func (s *session) cut() { _ = s.socket.Close() }

func (s *session) close() {
	if s == nil || s.socket == nil {
		return
	}
	if s.conn != nil {
		_ = s.conn.CloseDeadline(time.Now().Add(probeInterval))
	}
	s.release()
	s.cut()
}
