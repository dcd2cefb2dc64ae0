// Package broker opens the source that a connection describes, and makes its
// errors safe to show and easy to act on.
package broker

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/scalers/rabbitmq"
	"github.com/busyhold/busyhold/scalers/sidekiq"
)

// Open returns a source for the connection. It does no I/O: the first Read connects.
func Open(c trigger.Connection) (scalers.Source, error) {
	l, err := newLink(c)
	if err != nil {
		return nil, err
	}
	var inner scalers.Source
	switch c.Source {
	case trigger.Sidekiq:
		inner = sidekiq.New(sidekiq.Config{
			Addrs:            strings.Split(c.Addrs, ","),
			Username:         c.Username,
			Password:         c.Password.Reveal(),
			DB:               c.DB,
			SentinelMaster:   c.SentinelMaster,
			SentinelUsername: c.SentinelUsername,
			SentinelPassword: c.SentinelPassword.Reveal(),
			KeyPrefix:        c.KeyPrefix,
			TLS:              l.tls,
			Dial:             l.dial,
		})
	case trigger.RabbitMQ:
		inner = rabbitmq.New(rabbitmq.Config{
			ManagementURL: c.ManagementURL,
			AMQPURL:       c.AMQPURL,
			Username:      c.Username,
			Password:      c.Password.Reveal(),
			Vhost:         c.Vhost,
			TLS:           l.tls,
			Dial:          l.dial,
		})
	default:
		return nil, fmt.Errorf("no source of kind %q", c.Source)
	}
	return &source{inner: inner, link: l, redact: newRedactor(c)}, nil
}

// source rewrites every error of the source within.
type source struct {
	inner  scalers.Source
	link   *link
	redact func(string) string
}

func (s *source) Read(ctx context.Context, queries []scalers.Query) ([]scalers.Snapshot, error) {
	snapshots, err := s.inner.Read(ctx, queries)
	if err != nil {
		return nil, s.rewrite(err)
	}
	for i := range snapshots {
		s.clean(&snapshots[i])
	}
	return snapshots, nil
}

// clean rewrites each message in a snapshot.
func (s *source) clean(snapshot *scalers.Snapshot) {
	if snapshot.Err == nil {
		s.link.worked.Store(true)
	}
	snapshot.Err = s.rewrite(snapshot.Err)
	snapshot.Untraced = s.redact(snapshot.Untraced)
	// The source may share this slice among snapshots, and keep it.
	snapshot.FailedDefences = slices.Clone(snapshot.FailedDefences)
	for i, defence := range snapshot.FailedDefences {
		snapshot.FailedDefences[i].Cause = s.redact(defence.Cause)
	}
}

func (s *source) Close() error { return s.rewrite(s.inner.Close()) }

func (s *source) rewrite(err error) error {
	if err == nil {
		return nil
	}
	text := s.redact(err.Error())
	if advice := s.link.advice(shorten(err.Error(), nil)); advice != "" {
		text = advice + " (" + text + ")"
	}
	return conceal(err, text)
}
