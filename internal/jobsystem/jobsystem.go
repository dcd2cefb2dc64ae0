// Package jobsystem forwards to package trigger, until its last callers have moved there.
package jobsystem

import "github.com/busyhold/busyhold/internal/trigger"

// The job systems.
const (
	Sidekiq  = trigger.Sidekiq
	RabbitMQ = trigger.RabbitMQ
	Celery   = trigger.Celery
)

// System is [trigger.System].
type System = trigger.System

// Builtin holds the functions of package trigger.
var Builtin = struct {
	Parse       func(map[string]string) (trigger.Settings, error)
	ParseTarget func(map[string]string) (trigger.SystemName, float64, error)
	Observes    func(map[string]string) bool
	IsOurs      func(string, map[string]string) bool
	Lookup      func(trigger.SystemName) trigger.System
}{trigger.Parse, trigger.ParseTarget, trigger.Observes, trigger.IsOurs, trigger.Lookup}
