package trigger

import "time"

// The limits lie above what users bring, and bound what one trigger can cost.
const (
	maxMetadataBytes = 512 << 10 // room for a whole bundle of public roots in brokerCA
	maxKeys          = 100
	maxTextBytes     = 16 << 10 // any value but PEM and queues; room for a token as a password
	maxQueues        = 1000
	maxNameBytes     = 255 // AMQP's own limit
	maxHosts         = 16
	maxPatternBytes  = 4096
	maxPatternSteps  = 20_000  // x{1000} is short, but compiles to a thousand steps
	maxCompiledBytes = 2 << 20 // \pL is short too, but each one is a table of 5 KiB

	minJobsPerPod = 0.001 // the HPA counts in thousandths
	maxJobs       = 1e9

	maxJobAge              = 30 * 24 * time.Hour
	maxWindow              = 24 * time.Hour
	minTimeout, maxTimeout = 100 * time.Millisecond, 5 * time.Minute
)
