package policy

import (
	"cmp"
	"slices"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

const (
	// backlogLasts is how long jobs must wait without a break to show that the pods have no room for them.
	backlogLasts = 5 * time.Second
	// maxFlows bounds the queues of one trigger that are followed. The jobs of any more count plainly.
	maxFlows = 100
)

// A backlog is the waiting jobs, by whether more pods would start them sooner.
type backlog struct {
	// helpable counts the waiting jobs that a new pod could take, and unfollowed those of them that are in no flow.
	helpable, unfollowed int
	// lasting means that some of them have waited for long enough to show that no
	// worker is about to take them, and confirmed that workers have reported since.
	lasting, confirmed bool
	// idlePods take none of them, although they have room and others are full.
	idlePods   int
	oldestWait time.Duration

	// limited names a queue whose jobs wait although workers have room, as
	// behind a rate limiter. limitedPods is how many pods such queues can use.
	limited     string
	limitedPods int

	flows flows
}

// flows are sorted by queue.
type flows []flow

// followBacklog measures each queue in which jobs wait.
func followBacklog(r reading, w *work, current *size, last flows) backlog {
	var b backlog
	for i := range r.snapshot.Queues {
		q := &r.snapshot.Queues[i]
		f, known := last.find(q.Name)
		switch {
		case q.Waiting == 0 || q.Paused:
			// What a job costs is worth remembering until the next backlog.
			if known && r.settings.MaxWait.IsSet() && len(b.flows) < maxFlows/2 {
				b.flows = append(b.flows, flow{queue: q.Name, cost: f.cost})
			}
		case len(b.flows) == maxFlows:
			b.helpable += q.Waiting
			b.unfollowed += q.Waiting
		default:
			b.add(f.follow(q, w.occupancyOf(r, q, current), w.listening.least, r.now), q, w, r.now)
		}
	}
	return b
}

func (all flows) find(queue string) (flow, bool) {
	i, found := slices.BinarySearchFunc(all, queue, func(f flow, name string) int { return cmp.Compare(f.queue, name) })
	if !found {
		return flow{queue: queue}, false
	}
	return all[i], true
}

func (b *backlog) add(f flow, q *scalers.Queue, w *work, now time.Time) {
	if pods, limited := f.findLimit(q, w, now); limited {
		f.limit = sample[int]{now, pods}
	}
	b.flows = append(b.flows, f)
	b.oldestWait = max(b.oldestWait, now.Sub(f.oldest))
	if f.isLimited(now) {
		b.limited, b.limitedPods = cmp.Or(b.limited, q.Name), max(b.limitedPods, f.limit.value)
		return
	}
	b.helpable += q.Waiting
	if f.hasLasted(now) {
		b.lasting = true
		b.confirmed = b.confirmed || q.Takers.Full+q.Takers.Partial > 0
		b.idlePods = max(b.idlePods, q.Takers.Idle/w.listenersPerPod())
	}
}

func (b *backlog) isLate(r reading) bool {
	limit := r.settings.MaxWait
	return limit.IsSet() && slices.ContainsFunc(b.flows, func(f flow) bool {
		return f.waiting > 0 && r.now.Sub(f.oldest) > limit.For(f.queue)
	})
}

// occupancy is how much of the workers a queue's jobs take up.
type occupancy struct {
	jobs float64
	// slots is in units of which a pod has jobsPerPod, whatever its prefetch or its limits let it hold.
	slots float64
}

// occupancyOf goes by the fact that while jobs wait, the workers hold all that
// they can. Their reports lag, and jobs missing from those would seem to have finished.
func (w *work) occupancyOf(r reading, q *scalers.Queue, current *size) occupancy {
	reported := max(w.heldByListeners, w.running+w.reported.overdue)
	unreported := max(0, w.listenerSlots-reported)
	o := occupancy{jobs: float64(q.Running) + float64(unreported)/float64(w.backloggedQueues)}

	perPod := r.settings.JobsPerPod
	// The queue's jobs may be running on terminating pods and in other workloads too.
	o.slots = o.jobs
	if w.inQueues > 0 {
		o.slots -= float64(q.Running) * float64(w.inQueues-w.running) / float64(w.inQueues)
	}
	if capacity := max(w.listenerSlots, w.heldByListeners); capacity > 0 {
		o.slots *= float64(current.workers.least) * perPod / float64(capacity)
	}
	o.slots = min(o.slots, float64(current.pods)*perPod)
	return o
}
