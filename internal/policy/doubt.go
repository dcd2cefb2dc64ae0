package policy

import "time"

// A Doubt is a reason to think that work may be running which no report shows.
// The zero value is no doubt.
type Doubt struct {
	Cause Cause
	// Since is when it arose, or the earliest that the work can have begun.
	Since time.Time
}

// A Cause completes the sentence "It may be busy, because ...".
type Cause string

// The causes of doubt.
const (
	ReportPending    Cause = "it has not reported since a job was last taken"
	BrokerRecovering Cause = "the broker has not heard from its workers since busyhold connected"
	CountsLate       Cause = "the broker's counts are late"
	JobUnclaimed     Cause = "a job is running that no worker reports"
	JobHandedOver    Cause = "a job of another pod may have passed to it"
	OtherQueuesOnly  Cause = "none of its workers is seen on these queues"
	NoWorkerOnBroker Cause = "it has no worker on the broker"
	StoppedReporting Cause = "its worker has stopped reporting"
	TriggerUnread    Cause = "another trigger has no recent reading"
)

func (d Doubt) exists() bool { return d.Cause != "" }

// renew returns a doubt of that cause, which is as old as d if d has the same.
func (d Doubt) renew(cause Cause, now time.Time) Doubt {
	if d.Cause == cause {
		return d
	}
	return Doubt{cause, now}
}
