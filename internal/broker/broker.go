// Package broker opens the source that a connection describes, and makes its
// errors safe to show and easy to act on.
package broker

import (
	"context"
	"slices"

	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

// Open returns the source for a connection. It does no I/O: the first Read connects.
func Open(c trigger.Connection) (scalers.Source, error) {
	d, err := newDialer(c)
	if err != nil {
		return nil, err
	}
	s := &source{dialer: d, redact: newRedactor(c)}
	switch a := c.Address.(type) {
	case trigger.RedisAddress:
		s.inner = d.onRedis(a)
	case trigger.RabbitMQAddress:
		s.inner = d.onRabbitMQ(a)
	}
	return s, nil
}

// A source wraps a job system's own, to redact its messages and add advice to its errors.
type source struct {
	inner  scalers.Source
	dialer *dialer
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
		s.dialer.hasWorked.Store(true)
	}
	snapshot.Err = s.rewrite(snapshot.Err)
	snapshot.Untraced, snapshot.Suspect = s.redact(snapshot.Untraced), s.redact(snapshot.Suspect)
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
	if advice := s.dialer.advice(err); advice != "" {
		text = advice + " (" + text + ")"
	}
	return conceal(err, text)
}
