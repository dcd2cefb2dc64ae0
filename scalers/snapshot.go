package scalers

import (
	"cmp"
	"time"
)

// A Snapshot is what a broker knows about the queues of one [Query]. Neither
// side changes it, or the slices in it, once it has been returned.
type Snapshot struct {
	// Err is set when this query has no answer, although others may.
	// Unknown is never reported as zero.
	Err error

	// Queues are the selected queues, sorted by name.
	Queues []Queue
	// MaybeDue counts the jobs that are due, and whose queue could not be read.
	MaybeDue int
	// Suspect says why the query's choice of queues is likely a mistake, or is empty.
	Suspect string
	// Wake asks for one worker although no job waits.
	Wake bool

	// Recovering is set from connecting or reconnecting until the broker has
	// had time to hear from its workers.
	Recovering bool
	// Unsure is set while work may be running that neither Queues nor Workers show.
	Unsure bool
	// UnsureSince is the earliest that such work can have begun, or zero if
	// that is not known.
	UnsureSince time.Time

	// Workers take jobs from the selected queues, hold such jobs, or share a
	// host with one that does.
	Workers []Worker
	// Silent lists the hosts of workers that stopped reporting without signing off.
	Silent []string
	// SilentWorkers are the workers of the selected queues that this source saw
	// stop reporting without signing off. They stay listed after the broker has
	// forgotten them.
	SilentWorkers []SilentWorker
	// Clients holds the hostname or IP address of every live worker on the
	// broker, whichever queues it serves. Snapshots share it.
	Clients map[string]bool
	// Untraced says why Workers cannot account for all the running work, and
	// is empty when they can. A report that is merely late is [Worker.Unsure].
	Untraced string
	// Brokerwide is set where workers do not say which queues they serve.
	Brokerwide *Brokerwide

	// FailedDefences are the safeguards that do not work at the moment.
	FailedDefences []FailedDefence
}

// Brokerwide has every worker on the broker, and what it
// takes to pick out those of one workload. The source sets [Job.Selected] on
// every job, and [Worker.Unsure] on a worker that may start one with no sign on the
// queues. It leaves out each queue's Running, Taken, and counts of Takers, which
// depend on whose workers are meant.
type Brokerwide struct {
	// Roster lists the workers. The source leaves the snapshot's Workers empty.
	Roster Roster
	// TakenAt is the last sign that a worker has taken a job of the queues.
	TakenAt time.Time
	// OpenAt is the latest that a worker can have started one, with or without a sign.
	OpenAt time.Time
	// UnheardAt, if set, is when a worker that has never reported last took one.
	UnheardAt time.Time
	// Incomplete means that the source has not listened for long enough to have heard every worker.
	Incomplete bool
	// SilenceAdvice says what makes a pod's worker go unheard, and what to change.
	SilenceAdvice string
}

// A SilentWorker has stopped reporting, and may be stuck in a job or dead.
type SilentWorker struct {
	// ID and Host are those that it had as a [Worker].
	ID, Host string
	// Since is when it last reported.
	Since time.Time
	// MayHoldJob is false if it had been told to stop, or if it was idle and no
	// job has been taken since.
	MayHoldJob bool
	// Jobs is how many it had at its last report, in a [Brokerwide] snapshot.
	Jobs int
}

// A FailedDefence is a safeguard that has stopped working, and is being retried.
type FailedDefence struct {
	// Name is one of a few fixed words, fit to label a metric: "queue-watch".
	Name string
	// Cause says what went wrong and what follows from it.
	Cause string
}

// A Queue holds the counts of one queue.
type Queue struct {
	Name string
	// Waiting jobs can be taken now, Due ones within the query's lookahead,
	// and Running ones are held by a worker.
	Waiting, Due, Running int
	// Paused means that no worker will take the waiting and due jobs.
	Paused bool

	// Upcoming is the part of Due that needs a live worker but no slot yet: jobs
	// whose time has not come, and those that a live worker is about to enqueue.
	Upcoming int
	// Orphaned jobs were held by a worker that died, and only a new one recovers them.
	Orphaned int
	// Held jobs are with a worker that may not have started them. They need that
	// worker to stay, and no new one can take them. Some may be in Running too.
	Held int

	// Taken counts the jobs that have left the queue, up to the moment of
	// Waiting. It starts anywhere and never falls, and it has to be right only
	// across readings between which jobs waited throughout.
	Taken int
	// Oldest is when the longest-waiting job was enqueued, by our clock, or zero if unknown.
	Oldest time.Time
	// Takers is filled in while jobs wait.
	Takers Takers
}

// Takers counts the workers that listen on a queue by what they do about its
// waiting jobs. A worker whose last report may predate the backlog is in none.
type Takers struct {
	// Full workers have no free slot for the queue. Partial ones have one, and
	// hold some of its jobs. Idle ones have had one in two reports in a row, and
	// take none of its jobs. One report is not enough, since a worker's first is empty.
	Full, Partial, Idle int
	// PartialJobs is how many of the queue's jobs the Partial workers held, by the same reports.
	PartialJobs int
	// OnlyOne means that the broker delivers to one worker at a time.
	OnlyOne bool
}

// A Worker is a process or a connection that runs jobs.
type Worker struct {
	// ID is unique on the broker, and stays the same for the worker's life.
	ID string
	// Host is the worker's hostname, Address its IP address as the broker sees
	// it, and Label free text that may hold its pod's name. Any may be empty.
	Host, Address, Label string

	// Listening means that it takes new jobs from the selected queues.
	Listening bool
	// Slots is how many jobs it can hold at once, or 0 if unknown.
	Slots int
	// AutoAck means that the broker forgets a job on handing it to this worker.
	AutoAck bool
	// Prefetches means that it may hold jobs that it has not started.
	Prefetches bool
	// StopFault says why it may lose a job when told to stop while jobs flow, whatever time it is given.
	StopFault string

	// Jobs are what it held at its last report, from any queue.
	Jobs []Job
	// Unsure means that it may have taken a job since that report.
	Unsure bool
	// UnsureSince is the earliest that it can have taken such a job, or zero if
	// that is not known.
	UnsureSince time.Time

	// The rest is set only in a [Brokerwide] snapshot.

	// ReportedAt is a time by which its last report has every job that it took.
	ReportedAt time.Time
	// Begun counts the jobs that it has started in its life.
	Begun int
	// SignedOff means that it is stopping, and will not say when its Jobs end.
	SignedOff bool
}

// A Job is one running job, or several that are alike.
type Job struct {
	// Count is how many jobs this entry stands for, at least 1.
	Count int
	// Selected means that the job is, or may be, from one of the query's queues.
	Selected bool
	// Queue and Class name its queue and its kind, where the broker shows them. Both are short.
	Queue, Class string
	// Presumed means that no report shows it: it left its queue while this worker had room.
	Presumed bool
	// Started is when it began by our clock, or zero if unknown.
	Started time.Time
	// Earliest is set where Started is only when the job was first seen. The job
	// began between the two.
	Earliest time.Time
	// Earlier means that it was already running when first seen, so it may
	// have begun any time before Started.
	Earlier bool
	// Renewed, if set, is when one of the jobs may last have been replaced by
	// a new one, on a broker that cannot tell them apart.
	Renewed time.Time
}

// AgeAtLeast returns how long the job is known to have run. Its age may be far higher.
func (j Job) AgeAtLeast(now time.Time) time.Duration {
	if j.Started.IsZero() {
		return 0
	}
	return min(now.Sub(j.Started), now.Sub(j.Renewed))
}

// AgeAtMost returns the longest that the job can have run, if anything bounds that.
func (j Job) AgeAtMost(now time.Time) (age time.Duration, bounded bool) {
	if j.Started.IsZero() || j.Earlier {
		return 0, false
	}
	return now.Sub(cmp.Or(j.Earliest, j.Started)), true
}
