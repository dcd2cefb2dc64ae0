package rabbitmq

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/busyhold/busyhold/internal/transport/rabbit"
	"github.com/busyhold/busyhold/scalers"
)

// settleTime is how long late counts take to show what has happened, with a
// margin, and how long workers are given to come back after an outage.
const settleTime = 12 * time.Second

var (
	errUnread   = errors.New("RabbitMQ has sent no counts for it yet")
	errVanished = errors.New("RabbitMQ sent no counts, and it has not been deleted: its node may be down")
	errNoCounts = errors.New("RabbitMQ sent no counts")
	errMissing  = errors.New("it does not exist")
)

// A queue is what is known of one name in the vhost.
type queue struct {
	name, kind, leader string
	declarable         bool

	// err says why there are no counts.
	err error
	// refuted is set from a fault until the queue itself has given counts again.
	refuted bool
	counts
	// late is set if the counts were some seconds old when they were read.
	late bool
	// stats are the counts that the statistics database gave last.
	stats counts
	// probed is how many messages AMQP has seen ready since the counts were true.
	probed int
	// probeErr is why AMQP cannot say that.
	probeErr error

	wantedAt  time.Time // a query selected it
	seenAt    time.Time // it was known to exist
	readAt    time.Time // counts or err were learned
	takenAt   time.Time // its counts changed as they would if a message was taken
	stirredAt time.Time // there was a sign of work, or a reason to have missed one
	healedAt  time.Time // it answered again after a fault
	leftAt    time.Time // it lost a consumer

	single rabbit.Call[singleReply]
	// served is set if its last single reply had counts.
	served bool
}

func (q *queue) exists() bool { return !errors.Is(q.err, errMissing) }

func (q *queue) waiting() int { return max(q.ready, q.probed) }

// trueAt is the earliest moment that the counts can describe.
func (q *queue) trueAt() time.Time {
	if q.late {
		return q.readAt.Add(-settleTime)
	}
	return q.readAt
}

// unsure reports whether a job may be running although the counts show none.
func (q *queue) unsure() bool { return q.unacked == 0 && q.trueAt().Before(q.stirredAt) }

// empty reports whether it is certain that no worker holds a message.
func (q *queue) empty() bool { return q.err == nil && q.unacked == 0 && !q.unsure() }

func (q *queue) stir(at time.Time) { q.stirredAt = later(q.stirredAt, at) }

func (q *queue) fail(err error, at time.Time) {
	q.err, q.readAt = err, later(q.readAt, at)
	q.counts, q.probed = counts{}, 0
}

// takeTotals takes a row that the queue itself answered. Only a classic
// queue counts when asked; the others repeat what they last published.
func (q *queue) takeTotals(row rabbit.Queue, at time.Time) {
	if at.Before(q.readAt) {
		return
	}
	c, ok := counts{row.Ready, row.Unacked}, row.Counted
	switch {
	case !q.describe(row, at):
	case ok:
		q.count(c, at, row.Type != rabbit.Classic)
	default:
		q.fail(errNoCounts, at)
	}
	q.refuted = q.err != nil
}

// vanish notes that the queue was not where it should be.
func (q *queue) vanish(at time.Time) {
	q.fail(errVanished, at)
	q.refuted = true
}

// takeStats takes a row of the statistics database. That goes on repeating
// the last counts of a queue that is down, and trails the totals.
func (q *queue) takeStats(row rabbit.Queue, at time.Time) {
	if at.Before(q.readAt) || q.refuted || !q.describe(row, at) {
		return
	}
	c, ok := counts{row.Ready, row.Unacked}, row.Counted
	if !ok {
		return
	}
	news := c != q.stats
	q.stats = c
	if news || q.err != nil || c == q.counts && q.late || at.Sub(q.readAt) >= settleTime {
		q.count(c, at, true)
	}
}

// describe takes all but the counts, and reports whether those can be believed.
func (q *queue) describe(row rabbit.Queue, at time.Time) bool {
	// A new leader says zero until it has published its first counts.
	if row.Leader != q.leader {
		q.stir(at)
	}
	q.kind, q.leader, q.declarable = row.Type, row.Leader, row.Type == rabbit.Quorum || row.Type == rabbit.Classic && !row.MayExpire && !row.Exclusive
	q.seenAt = later(q.seenAt, at)
	err := rowFault(row)
	if err != nil {
		q.fail(err, at)
	}
	return err == nil
}

func (q *queue) count(c counts, at time.Time, late bool) {
	if q.err != nil && q.exists() && !errors.Is(q.err, errUnread) {
		q.healedAt = at
	}
	if q.err != nil || c != q.counts {
		q.stir(at)
		// An ack gives no idle worker a job. Late counts may be the sum of an ack and more.
		if acked := q.err == nil && !late && !q.late && q.ready == 0 && c.ready == 0 && c.unacked < q.unacked; !acked {
			q.takenAt = at
		}
	}
	q.err, q.counts, q.late, q.readAt = nil, c, late, at
}

// takeProbe takes the answer to a passive declare. Only a positive one says
// anything, because a slow quorum queue answers zero.
func (q *queue) takeProbe(p rabbit.Probe) {
	q.probeErr = p.Err
	if !q.late && !p.At.After(q.readAt) {
		p = rabbit.Probe{}
	}
	if p.Ready > 0 && p.Ready != q.ready || q.probed > q.ready && p.Ready == 0 {
		at := later(p.At, q.readAt)
		q.takenAt = later(q.takenAt, at)
		q.stir(at)
	}
	q.probed = p.Ready
}

// earlier returns the earlier of two times, of which a may be unset.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

type counts struct{ ready, unacked int }

var plainWord = regexp.MustCompile(`^[a-z_]{1,20}$`)

// rowFault says why the row's counts, which a broken queue keeps sending, must not be believed.
func rowFault(r rabbit.Queue) error {
	if r.Type == rabbit.Stream {
		return fmt.Errorf("a stream %w: its length is what it retains, which acks never lower", scalers.ErrUnsuitable)
	}
	if r.Type == rabbit.Quorum && r.Members > 0 && r.Online*2 <= r.Members {
		return fmt.Errorf("it has no majority (%d of %d members online)", r.Online, r.Members)
	}
	switch {
	case slices.Contains([]string{"", "running", "live", "idle", "flow", "syncing"}, r.State):
		return nil
	case plainWord.MatchString(r.State):
		return fmt.Errorf("it is not running (state %q)", r.State)
	default:
		return rabbit.ErrNotAPI
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
