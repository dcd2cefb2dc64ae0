package rabbitmq

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

// A view is the roster as one query sees it.
type view struct {
	*roster
	selection *selection
	queues    map[string]*queue

	running int
	// empty means that the queues' own counts rule out a held message.
	empty bool
	// countedAt is the earliest moment that the queues' counts can describe.
	countedAt time.Time
	// takenAt is the last sign, from the queues or their channels, that a message was taken.
	takenAt time.Time
}

// workers returns the connections that concern the selection, and how many of its messages they may hold.
func (v *view) workers() (workers []scalers.Worker, held int) {
	connections := v.connections()
	for _, c := range connections {
		for _, ch := range c.channels {
			if v.on(ch) {
				v.takenAt = later(v.takenAt, ch.takenAt)
			}
			if v.on(ch) || ch.roams() {
				held += ch.unacked
			}
		}
	}
	settled := v.at.Sub(v.takenAt) >= statsLag && held >= v.running
	for _, c := range connections {
		workers = append(workers, v.worker(c, settled))
	}
	return workers, held
}

func (v *view) connections() []*connection {
	var found []*connection
	for _, q := range v.selection.queues {
		found = append(found, v.byQueue[q.name]...)
	}
	if !v.empty {
		found = append(found, v.roaming...)
	}
	// A pod is busy whichever of its connections holds the job.
	peers := map[string]bool{}
	for _, c := range found {
		peers[c.peer] = true
	}
	for peer := range peers {
		found = append(found, v.holders[peer]...)
	}
	slices.SortFunc(found, func(a, b *connection) int { return cmp.Compare(a.name, b.name) })
	return slices.Compact(found)
}

// on reports whether the channel is known to be, or to have been, on a selected queue.
func (v *view) on(ch *channel) bool {
	for name := range ch.queues {
		if v.selection.has(name) {
			return true
		}
	}
	return false
}

// disproved reports whether newer counts say that nothing is held of any queue that the channel is on.
func (v *view) disproved(ch *channel) bool {
	for name := range ch.queues {
		if q := v.queues[name]; q == nil || !q.empty() || !v.selection.has(name) && (q.late || q.readAt.Before(v.at)) {
			return false
		}
	}
	return !ch.roams()
}

func (v *view) worker(c *connection, settled bool) scalers.Worker {
	w := scalers.Worker{ID: c.name, Address: c.address(), Label: c.label}
	var selected, other int
	unlimited := false
	for _, ch := range c.channels {
		for _, consumer := range ch.consumers {
			if v.selection.has(consumer.Queue) {
				autoAck := consumer.AutoAck
				w.Listening, w.AutoAck = true, w.AutoAck || autoAck
				w.Slots += consumer.Prefetch
				unlimited = unlimited || autoAck || consumer.Prefetch == 0
			}
		}
		mayHold := !v.empty && (v.on(ch) || ch.roams())
		w.Unsure = w.Unsure || mayHold && (!settled || !ch.counted || v.at.Sub(ch.takenAt) < statsLag)
		switch {
		case mayHold:
			selected += ch.unacked
		case !v.disproved(ch):
			other += ch.unacked
		}
	}
	if unlimited {
		w.Slots = 0
	}
	if w.Unsure {
		w.UnsureSince = later(c.knownAt(), v.selection.emptyAt)
	}
	if selected > 0 {
		w.Jobs = append(w.Jobs, c.job(selected, true))
	}
	if other > 0 {
		w.Jobs = append(w.Jobs, c.job(other, false))
	}
	if len(w.Jobs) == 0 {
		// The connection holds nothing, so its next job's age starts here, even if the statistics never show a pause.
		c.since, c.earlier = time.Now(), false
		c.earliest = later(c.earliest, earlier(v.countedAt, c.knownAt()))
	}
	return w
}

func (c *connection) job(count int, selected bool) scalers.Job {
	return scalers.Job{Count: count, Selected: selected, Started: c.since, Earliest: c.earliest, Earlier: c.earlier, Renewed: c.fedAt}
}

// A shortfall is a stretch of time in which the channels have held less than
// the queues say is unacked. Lateness cannot keep the channels below even the
// least that the queues have said throughout.
type shortfall struct {
	since time.Time
	least int
}

// observe says what cannot be traced, once the shortfall has outlasted the statistics' lag.
func (s *shortfall) observe(running, held int, now, tracedAt time.Time) string {
	if !s.since.IsZero() {
		s.least = min(s.least, running)
	}
	switch {
	case held >= running:
		*s = shortfall{}
	case s.since.IsZero() || held >= s.least:
		*s = shortfall{now, running}
	case tracedAt.Sub(s.since) > statsLag+tracePeriod:
		return fmt.Sprintf("the queues have %d unacked messages, but the channels that RabbitMQ shows hold only %d", running, held)
	}
	return ""
}
