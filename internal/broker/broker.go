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

func (s *source) Read(ctx context.Context, queries []scalers.Query) ([]scalers.Reading, error) {
	readings, err := s.inner.Read(ctx, queries)
	if err != nil {
		return nil, s.rewrite(err)
	}
	for i := range readings {
		s.clean(&readings[i])
	}
	return readings, nil
}

// clean rewrites each message in a reading.
func (s *source) clean(reading *scalers.Reading) {
	if reading.Err == nil {
		s.dialer.hasWorked.Store(true)
	}
	reading.Err = s.rewrite(reading.Err)
	// The source may share this slice among readings, and keep it.
	reading.Problems = slices.Clone(reading.Problems)
	for i, problem := range reading.Problems {
		reading.Problems[i].Message = s.redact(problem.Message)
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
