package rabbitmq

import (
	"context"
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
)

// A probe is the answer to one passive declare.
type probe struct {
	ready int
	at    time.Time
}

// A prober asks over AMQP how many messages are ready, which is live where the
// management API is late. It runs by itself and its failures go unreported,
// because the counts only arrive later without it.
type prober struct {
	cfg   Config
	bg    *background
	begin sync.Once

	mu      sync.Mutex
	targets map[string]*target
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
		return probe{}
	}
	return t.probe
}

// batch returns the queues that have waited longest for their turn.
func (p *prober) batch(now time.Time) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.targets, func(_ string, t *target) bool { return now.Sub(t.wantedAt) > inUse })
	if len(p.targets) > maxProbed {
		return nil
	}
	var due []string
	for name, t := range p.targets {
		if !t.nextAt.After(now) {
			due = append(due, name)
		}
	}
	slices.SortFunc(due, func(a, b string) int { return p.targets[a].nextAt.Compare(p.targets[b].nextAt) })
	return due[:min(len(due), probeBatch)]
}

func (p *prober) record(name string, answer probe, next time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t := p.targets[name]
	t.probe, t.nextAt = answer, next
}

func (p *prober) run(ctx context.Context) {
	var s *session
	defer func() { s.close() }()
	for pause := time.Duration(0); sleep(ctx, pause); {
		pause = probeInterval
		for _, name := range p.batch(time.Now()) {
			if s == nil || s.conn.IsClosed() {
				s.close()
				if s = connect(ctx, p.cfg); s == nil {
					pause = probeRest
					break
				}
			}
			at := time.Now()
			if ready, err := s.declare(name); err == nil {
				p.record(name, probe{ready, at}, at)
			} else {
				p.record(name, probe{}, at.Add(probeRest))
			}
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

// connect returns nil if it fails.
func connect(ctx context.Context, cfg Config) *session {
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
		return nil
	}
	s.conn = conn
	return s
}

func (s *session) declare(name string) (int, error) {
	defer time.AfterFunc(probeTimeout, s.cut).Stop()
	// A refused declare closes its channel.
	if s.channel == nil || s.channel.IsClosed() {
		channel, err := s.conn.Channel()
		if err != nil {
			return 0, err
		}
		s.channel = channel
	}
	q, err := s.channel.QueueDeclarePassive(name, false, false, false, false, nil)
	return q.Messages, err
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
