package jobsystem

import "github.com/busyhold/busyhold/internal/trigger"

// Celery is Python's job system, on RabbitMQ or Redis.
const Celery trigger.SystemName = "celery"
