// Package broker opens the source that a connection describes, and makes its
// errors safe to show and easy to act on.
package broker

import (
	"context"
	"slices"

	"github.com/busyhold/busyhold/internal/jobsystem"
	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

// Opener returns the function that opens a source of any of the systems. That
// does no I/O: the first Read connects.
func Opener(systems *jobsystem.Registry) func(trigger.Connection) (scalers.Source, error) {
	return func(c trigger.Connection) (scalers.Source, error) {
		d, err := newDialer(c)
		if err != nil {
			return nil, err
		}
		inner := systems.Lookup(c.Source).Open(c, jobsystem.Dialer{TLS: d.tls, Dial: d.dial})
		return &source{inner: inner, dialer: d, redact: newRedactor(c)}, nil
	}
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
