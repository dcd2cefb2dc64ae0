package trigger

import "time"

// These bound what one trigger can cost. docs/trigger.md lists them.
const (
	MaxMetadataBytes = 512 << 10 // room for a whole bundle of public roots in brokerCA
	MaxKeys          = 100
	MaxTextBytes     = 16 << 10 // any value but PEM and queues; room for a token as a password
	MaxQueues        = 1000
	MaxNameBytes     = 255 // AMQP's own limit
	MaxHosts         = 16
	MaxPatternBytes  = 4096
	MaxPatternSteps  = 20_000  // x{1000} is short, but compiles to a thousand steps
	MaxCompiledBytes = 2 << 20 // \pL is short too, but each one is a table of 5 KiB

	MinJobsPerPod = 0.001 // the HPA counts in thousandths
	MaxJobs       = 1e9

	MaxJobAge  = 30 * 24 * time.Hour
	MaxWindow  = 24 * time.Hour
	MinTimeout = 100 * time.Millisecond
	MaxTimeout = 5 * time.Minute
)
