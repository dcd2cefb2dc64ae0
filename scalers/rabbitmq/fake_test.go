package rabbitmq

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/busyhold/busyhold/scalers/internal/rabbit"
)

// How late and how costly the real broker is, at its worst.
const (
	publishLag = 5 * time.Second
	plainLag   = 9 * time.Second
	channelLag = 10 * time.Second
	rowCost    = 50 * time.Microsecond
	// A list wakes the queues that have hibernated, who pay for it after it has been answered.
	wakeCost       = 75 * time.Microsecond
	hibernateAfter = 3 * time.Second
)

type object = map[string]any

// A timeline remembers a value's past, so that the fake can answer late.
type timeline[T any] struct {
	times  []time.Time
	values []T
}

func (l *timeline[T]) set(value T) {
	l.times, l.values = append(l.times, time.Now()), append(l.values, value)
}

func (l *timeline[T]) ago(lag time.Duration) (value T, ok bool) {
	for i, at := range slices.Backward(l.times) {
		if time.Since(at) >= lag {
			return l.values[i], true
		}
	}
	return value, false
}

type fakeQueue struct {
	kind   string
	counts timeline[counts]
	extra  object
	// counters and details are only in its statistics.
	counters timeline[holding]
	details  object
	// down means that its node is, and stalled that it answers nothing.
	down, stalled bool
}

type fakeChannel struct {
	peer     string
	queues   []string
	prefetch int
	autoAck  bool
	// closed leaves only its connection.
	closed bool
	held   timeline[holding]
}

type holding struct{ unacked, delivered, redelivered, polls, autoAckGets int }

// A fake is the management API of the vhost "jobs", with the habits that the fixtures show.
type fake struct {
	sync.Mutex
	// old answers as 3.10 does.
	old, noStats bool
	tags         []string
	ratesMode    string
	// unlisted queues are only counted.
	unlisted int
	// slowStats is by how much collect_statistics_interval is longer than its default.
	slowStats  time.Duration
	bootedAt   time.Time
	otherNodes []object
	queues     map[string]*fakeQueue
	channels   map[string]*fakeChannel

	requests int
	busy     time.Duration
	listedAt time.Time
}

func (f *fake) routes() http.Handler {
	mux := http.NewServeMux()
	for pattern, handle := range map[string]func(*http.Request) (any, time.Duration){
		"/api/whoami":                  func(*http.Request) (any, time.Duration) { return object{"tags": f.tags}, 0 },
		"/api/overview":                f.overview,
		"/api/nodes":                   f.nodes,
		"/api/queues/jobs":             f.list,
		"/api/queues/jobs/{name}":      f.single,
		"/api/vhosts/jobs/channels":    f.stats(f.channelRows),
		"/api/vhosts/jobs/connections": f.stats(f.connectionRows),
		"/api/consumers/jobs":          f.stats(f.consumerRows),
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			f.Lock()
			reply, cost := handle(r)
			cost = max(cost, time.Millisecond)
			f.requests++
			f.busy += cost
			f.Unlock()
			select {
			case <-time.After(cost):
			case <-r.Context().Done():
			}
			if status, ok := reply.(int); ok {
				w.WriteHeader(status)
			}
			if reply == http.StatusBadRequest {
				reply = object{"reason": "Stats in management UI are disabled on this node"}
			}
			_ = json.NewEncoder(w).Encode(reply)
		})
	}
	return mux
}

func (q *fakeQueue) row(name string, counted bool, lag time.Duration) object {
	row := object{"name": name, "vhost": "jobs", "type": q.kind, "state": "running"}
	if c, ok := q.counts.ago(lag); counted && (ok || lag < plainLag) {
		row["messages_ready"], row["messages_unacknowledged"] = c.ready, c.unacked
	}
	maps.Copy(row, q.extra)
	return row
}

func (f *fake) list(r *http.Request) (any, time.Duration) {
	if r.URL.Query().Has("page") {
		return object{"total_count": len(f.queues) + f.unlisted}, time.Duration(len(f.queues)) * rowCost
	}
	totals := r.URL.Query().Has("enable_queue_totals")
	if totals {
		if time.Since(f.listedAt) > hibernateAfter {
			f.busy += time.Duration(len(f.queues)) * wakeCost
		}
		f.listedAt = time.Now()
	}
	rows := []object{}
	for name, q := range f.queues {
		switch {
		case !totals:
			rows = append(rows, q.row(name, false, 0))
		case q.stalled:
			return nil, time.Hour
		case q.down:
		case q.kind == classic:
			rows = append(rows, q.row(name, true, 0))
		default:
			rows = append(rows, q.row(name, true, publishLag))
		}
	}
	return rows, time.Duration(len(rows)) * rowCost
}

func (f *fake) single(r *http.Request) (any, time.Duration) {
	name := r.PathValue("name")
	switch q := f.queues[name]; {
	case q == nil:
		return http.StatusNotFound, 0
	case !r.URL.Query().Has("enable_queue_totals"):
		return f.statsRow(name, q), 0
	case f.old:
		return q.row(name, false, 0), 0
	case q.stalled:
		return nil, time.Hour
	case q.down:
		return http.StatusInternalServerError, 0
	case q.kind == quorum:
		// As a node that is not the leader answers.
		return (&fakeQueue{kind: quorum}).row(name, true, 0), 0
	default:
		return q.row(name, true, 0), 0
	}
}

func (f *fake) statsRow(name string, q *fakeQueue) object {
	lag := plainLag
	if q.kind == classic {
		lag += f.slowStats
	}
	row := q.row(name, !f.noStats, lag)
	if !f.noStats {
		counters, _ := q.counters.ago(f.sinceReport(rabbit.CounterInterval))
		before, _ := q.counters.ago(f.sinceReport(rabbit.CounterInterval) + rabbit.CounterInterval)
		rate := float64(counters.delivered-before.delivered) / rabbit.CounterInterval.Seconds()
		row["message_stats"] = object{"deliver_get": counters.delivered, "deliver_get_details": object{"rate": rate}, "get_empty": counters.polls, "get_no_ack": counters.autoAckGets}
		row["effective_policy_definition"] = object{}
		maps.Copy(row, q.details)
	}
	return row
}

// sinceReport is the age of something that has been renewed at that interval since the broker started.
func (f *fake) sinceReport(interval time.Duration) time.Duration {
	return time.Since(f.bootedAt) % interval
}

func (f *fake) overview(*http.Request) (any, time.Duration) {
	return object{"rates_mode": cmp.Or(f.ratesMode, "basic"), "object_totals": object{"channels": len(f.channels)}}, 0
}

func (f *fake) nodes(*http.Request) (any, time.Duration) {
	uptime := time.Since(f.bootedAt) - f.sinceReport(defaultStatsInterval+f.slowStats)
	return append([]object{{"name": "rabbit@here", "running": true, "uptime": uptime.Milliseconds()}}, f.otherNodes...), 0
}

func (f *fake) stats(rowsOf func(name string, ch *fakeChannel, held holding) []object) func(*http.Request) (any, time.Duration) {
	return func(*http.Request) (any, time.Duration) {
		if f.noStats {
			return http.StatusBadRequest, 0
		}
		rows := []object{}
		for name, ch := range f.channels {
			if held, ok := ch.held.ago(channelLag + f.slowStats); ok {
				rows = append(rows, rowsOf(name, ch, held)...)
			}
		}
		return rows, time.Duration(len(rows)) * rowCost
	}
}

func (f *fake) channelRows(name string, ch *fakeChannel, held holding) []object {
	if ch.closed {
		return nil
	}
	row := object{"name": name + " (1)", "connection_details": object{"name": name, "peer_host": ch.peer}, "messages_unacknowledged": held.unacked}
	if f.ratesMode != "none" {
		row["message_stats"] = object{"deliver_get": held.delivered, "redeliver": held.redelivered, "get_empty": held.polls, "get_no_ack": held.autoAckGets}
	}
	return []object{row}
}

func (*fake) connectionRows(name string, _ *fakeChannel, _ holding) []object {
	return []object{{"name": name, "user_provided_name": "pod-" + name}}
}

func (*fake) consumerRows(name string, ch *fakeChannel, _ holding) (rows []object) {
	if ch.closed {
		return nil
	}
	for _, queue := range ch.queues {
		rows = append(rows, object{
			"queue": object{"name": queue}, "ack_required": !ch.autoAck, "prefetch_count": ch.prefetch,
			"channel_details": object{"name": name + " (1)", "connection_name": name, "peer_host": ch.peer},
		})
	}
	return rows
}

func (f *fake) with(change func()) {
	f.Lock()
	defer f.Unlock()
	change()
}

func (f *fake) declare(kind string, names ...string) {
	f.with(func() {
		for _, name := range names {
			f.queues[name] = &fakeQueue{kind: kind}
			f.queues[name].counts.set(counts{})
		}
	})
}

// crowd declares n classic queues.
func (f *fake) crowd(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint("crowd-", i))
	}
	f.declare(classic, names...)
	return names
}

func (f *fake) add(queue string, ready, unacked int) {
	f.with(func() {
		l := &f.queues[queue].counts
		c, _ := l.ago(0)
		l.set(counts{c.ready + ready, c.unacked + unacked})
	})
}

// consume opens a connection from an address of its own.
func (f *fake) consume(worker string, prefetch int, queues ...string) {
	f.with(func() {
		ch := &fakeChannel{peer: fmt.Sprint("10.0.0.", len(f.channels)+1), prefetch: prefetch, queues: queues}
		ch.held.set(holding{})
		f.channels[worker] = ch
	})
}

// take has the worker take a job the moment that it is pushed, and finish has it ack one.
func (f *fake) take(worker, queue string)   { f.hold(worker, queue, holding{unacked: 1, delivered: 1}) }
func (f *fake) finish(worker, queue string) { f.hold(worker, queue, holding{unacked: -1}) }

func (f *fake) hold(worker, queue string, more holding) {
	if more.unacked != 0 {
		f.add(queue, 0, more.unacked)
	}
	f.with(func() {
		lines := []*timeline[holding]{&f.queues[queue].counters}
		// A connection that is too brief to be listed has no channel.
		if ch := f.channels[worker]; ch != nil {
			lines = append(lines, &ch.held)
		}
		for _, l := range lines {
			h, _ := l.ago(0)
			l.set(holding{h.unacked + more.unacked, h.delivered + more.delivered, h.redelivered + more.redelivered, h.polls + more.polls, h.autoAckGets + more.autoAckGets})
		}
	})
}

// get has the worker call basic.get.
func (f *fake) get(worker, queue string) { f.hold(worker, queue, holding{polls: 1}) }
