package sim

import "slices"

type brokerKind string

const (
	sidekiq brokerKind = "Sidekiq"
	classic brokerKind = "RabbitMQ, classic queue"
	quorum  brokerKind = "RabbitMQ, quorum queue"
)

const (
	// hashLasts is how long Redis keeps a Sidekiq process after its last beat,
	// and memberLasts how long until another process prunes its name.
	hashLasts, memberLasts = 60, 70
	// quorumEvery is how often a quorum queue publishes its counts.
	quorumEvery = 5
)

// reportEvery is the heartbeat of Sidekiq, and the lateness of RabbitMQ's channels.
func (s *scenario) reportEvery() int {
	if s.LateStatistics {
		return 40
	}
	return 10
}

type broker struct {
	queue   []job
	workers []*worker // including dead ones that are still reported
	// ended holds when each of the last minutes' jobs ceased to be reported.
	ended []int

	queues    [2]counts
	published [2]counts // what a reader is given
	// backlogAt is when enough jobs last waited to wake the workload.
	backlogAt int
}

type counts struct {
	waiting, running int
	// touchedAt is when a job last came or went, and at when all this was true.
	touchedAt, at int
}

type job struct {
	queue, takes, startedAt int
	mute                    bool
}

type worker struct {
	pod           *pod // nil for a stranger
	host, address string
	jobs          []job
	quiet, dead   bool

	report
	nextReport int
	// emptyAt is when it was last reported to hold nothing.
	emptyAt int
	// gone is when the broker drops a dead worker.
	goneAt int
}

type report struct {
	reportedAt int
	held       []job
	listening  bool
}

func (w *world) startWorker(p *pod, host, address string, at int) *worker {
	k := &worker{pod: p, host: host, address: address, nextReport: w.now, emptyAt: w.now, report: report{reportedAt: long}}
	switch {
	case at == long:
		k.report, k.nextReport = report{reportedAt: -1, listening: true}, w.upTo(w.reportEvery()-1)
	case w.Broker != sidekiq:
		// A connection shows only some time after it opens.
		k.nextReport += w.reportEvery()/2 + w.upTo(w.reportEvery()/2)
	}
	w.broker.workers, w.stirredAt = append(w.broker.workers, k), w.now
	return k
}

// stopWorker puts the worker's jobs back. They are short the second time, so that every run ends.
func (w *world) stopWorker(k *worker) {
	if k == nil {
		return
	}
	b := &w.broker
	k.dead, k.goneAt = true, w.now
	switch {
	case w.Broker != sidekiq:
		k.goneAt += w.upTo(w.reportEvery() / 2)
	case len(k.jobs) > 0:
		// Killed, it never signs off.
		k.goneAt = k.reportedAt + hashLasts
	}
	for _, j := range k.jobs {
		w.push(job{queue: j.queue, takes: 3})
		b.ended = append(b.ended, max(w.now, k.goneAt))
	}
	k.jobs, w.stirredAt = nil, w.now
}

func (w *world) push(j job) {
	w.broker.queue = append(w.broker.queue, j)
	w.touch(j)
}

func (w *world) touch(j job) { w.broker.queues[j.queue].touchedAt, w.stirredAt = w.now, w.now }

func (w *world) runJobs() {
	b := &w.broker
	b.workers = slices.DeleteFunc(b.workers, func(k *worker) bool { return k.dead && w.now >= k.goneAt })
	for _, burst := range w.Bursts {
		if w.now >= burst.At && w.now <= burst.At+burst.Lasts {
			for range burst.Jobs {
				w.push(job{queue: burst.Queue, takes: burst.Takes, mute: burst.Mute})
			}
		}
	}

	up := !w.during(brokerDown)
	for _, k := range b.workers {
		if k.dead {
			w.stirredAt = w.now
			continue
		}
		w.finishJobs(k)
		if up && w.now >= k.nextReport && !slices.ContainsFunc(k.jobs, func(j job) bool { return j.mute }) {
			k.report, k.nextReport = report{w.now, append(k.held[:0], k.jobs...), !k.quiet}, w.now+w.reportEvery()
			if len(k.held) == 0 {
				k.emptyAt = w.now
			}
		}
	}
	if up {
		w.dealJobs()
	}

	w.countJobs()
}

func (w *world) countJobs() {
	b := &w.broker
	for i, q := range b.queues {
		b.queues[i] = counts{touchedAt: q.touchedAt, at: w.now}
	}
	for _, j := range b.queue {
		b.queues[j.queue].waiting++
	}
	for _, k := range b.workers {
		for _, j := range k.jobs {
			b.queues[j.queue].running++
		}
	}
	if w.Broker != quorum || w.now%quorumEvery == 0 {
		b.published = b.queues
	}
	if w.backlogWakes() {
		b.backlogAt = w.now
	}
}

func (w *world) backlogWakes() bool {
	return float64(max(w.broker.queues[0].waiting, w.broker.queues[1].waiting)) > w.Settings.ActivationJobs
}

func (w *world) finishJobs(k *worker) {
	k.jobs = slices.DeleteFunc(k.jobs, func(j job) bool {
		if w.now < j.startedAt+j.takes {
			return false
		}
		w.broker.ended, w.stirredAt = append(w.broker.ended, w.now), w.now
		if w.Broker != sidekiq {
			w.touch(j)
		}
		return true
	})
}

// dealJobs goes round the workers, starting with any.
func (w *world) dealJobs() {
	b := &w.broker
	for dealt := len(b.workers) > 0; dealt && len(b.queue) > 0; {
		dealt = false
		first := w.upTo(len(b.workers) - 1)
		for i := range b.workers {
			k := b.workers[(first+i)%len(b.workers)]
			if len(b.queue) > 0 && !k.quiet && len(k.jobs) < w.Slots {
				j := b.queue[0]
				j.startedAt = w.now
				k.jobs, b.queue, dealt = append(k.jobs, j), b.queue[1:], true
				w.touch(j)
			}
		}
	}
}
