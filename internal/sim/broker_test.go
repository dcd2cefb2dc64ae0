package sim

import "slices"

type brokerKind string

const (
	sidekiq brokerKind = "Sidekiq"
	celery  brokerKind = "Celery"
	classic brokerKind = "RabbitMQ, classic queue"
	quorum  brokerKind = "RabbitMQ, quorum queue"
)

var allBrokers = []brokerKind{sidekiq, celery, classic, quorum}

func (b brokerKind) hasHeartbeats() bool { return b == sidekiq || b == celery }

const (
	// hashLasts is how long Redis keeps a Sidekiq process after its last beat.
	hashLasts = 60
	// quorumEvery is how often a quorum queue publishes its counts.
	quorumEvery = 5
)

// reportEvery is the time between heartbeats, or the lateness of RabbitMQ's channels.
func (s *scenario) reportEvery() int {
	switch {
	case s.LateStatistics:
		return 40
	case s.Broker == celery:
		return 2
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
	waiting, running, taken int
	// touchedAt is when a job last came or went, and at when all this was true.
	touchedAt, at int
}

type job struct {
	queue, pushedAt, startedAt int
	takes, endsAt              float64
	mute                       bool
}

type worker struct {
	pod           *pod // nil for a stranger
	host, address string
	jobs          []job
	begun         int
	quiet, dead   bool

	report
	nextReport int
	// emptyAt is when it was last reported to hold nothing.
	emptyAt int
	// gone is when the broker drops a dead worker.
	goneAt int
}

type report struct {
	reportedAt, reportedBegun int
	held                      []job
	listening                 bool
}

func (w *world) startWorker(p *pod, host, address string, at int) *worker {
	k := &worker{pod: p, host: host, address: address, nextReport: w.now, emptyAt: w.now, report: report{reportedAt: long}}
	switch {
	case at == long:
		k.report, k.nextReport = report{reportedAt: -1, listening: true}, w.upTo(w.reportEvery()-1)
	case !w.Broker.hasHeartbeats():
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
	case !w.Broker.hasHeartbeats():
		k.goneAt += w.upTo(w.reportEvery() / 2)
	case len(k.jobs) > 0:
		// Killed, it never signs off.
		k.goneAt = k.reportedAt + hashLasts
	}
	w.killed += len(k.jobs)
	for _, j := range k.jobs {
		w.push(job{queue: j.queue, takes: 3})
		b.ended = append(b.ended, max(w.now, k.goneAt))
	}
	k.jobs, w.stirredAt = nil, w.now
}

func (w *world) push(j job) {
	w.broker.queues[j.queue].waiting++
	j.pushedAt = w.now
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
				w.push(job{queue: burst.Queue, takes: float64(burst.Takes), mute: burst.Mute})
			}
		}
	}

	steps := 1
	if t := w.Traffic; t != nil {
		steps = t.steps
		if w.now < t.lasts {
			for _, takes := range t.at(w.now, w.arrivals) {
				w.push(job{takes: takes})
			}
		}
	}
	// The rest of the last second.
	for step := 1; step < steps; step++ {
		at := float64(w.now-1) + float64(step)/float64(steps)
		for _, k := range b.workers {
			w.finishJobs(k, at)
		}
		w.dealJobs(at)
	}

	up := !w.during(brokerDown)
	for _, k := range b.workers {
		if k.dead {
			w.stirredAt = w.now
			continue
		}
		w.finishJobs(k, float64(w.now))
	}
	if up {
		// A worker announces itself before it takes its first job.
		w.report(func(k *worker) bool { return k.reportedAt == long })
		w.dealJobs(float64(w.now))
		w.report(func(*worker) bool { return true })
	}

	w.countJobs()
}

func (w *world) report(among func(*worker) bool) {
	for _, k := range w.broker.workers {
		if k.dead || w.now < k.nextReport || !among(k) || slices.ContainsFunc(k.jobs, func(j job) bool { return j.mute }) {
			continue
		}
		k.report, k.nextReport = report{w.now, k.begun, append(k.held[:0], k.jobs...), !k.quiet}, w.now+w.reportEvery()
		if len(k.held) == 0 {
			k.emptyAt = w.now
		}
	}
}

func (w *world) countJobs() {
	b := &w.broker
	for i := range b.queues {
		b.queues[i].running, b.queues[i].at = 0, w.now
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

func (w *world) finishJobs(k *worker, at float64) {
	k.jobs = slices.DeleteFunc(k.jobs, func(j job) bool {
		const roundingError = 1e-6
		if at < j.endsAt-roundingError {
			return false
		}
		w.broker.ended, w.stirredAt = append(w.broker.ended, w.now), w.now
		if !w.Broker.hasHeartbeats() {
			w.touch(j)
		}
		return true
	})
}

// dealJobs goes round the workers, starting with any.
func (w *world) dealJobs(at float64) {
	b := &w.broker
	for dealt := len(b.workers) > 0; dealt && len(b.queue) > 0; {
		dealt = false
		first := w.upTo(len(b.workers) - 1)
		for i := range b.workers {
			k := b.workers[(first+i)%len(b.workers)]
			if len(b.queue) > 0 && !k.quiet && len(k.jobs) < w.Slots {
				j := b.queue[0]
				j.startedAt, j.endsAt = w.now, at+j.takes
				b.queues[j.queue].waiting--
				b.queues[j.queue].taken++
				w.waits[w.now-j.pushedAt]++
				w.slotSeconds += j.takes
				k.begun++
				k.jobs, b.queue, dealt = append(k.jobs, j), b.queue[1:], true
				w.touch(j)
			}
		}
	}
}
