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
	// flows are the queues in which jobs wait.
	flows      []*flow
	oldestWait time.Duration

	// helpable counts the waiting jobs that a new pod could take, and unfollowed those of them that are in no flow.
	helpable, unfollowed int
	// lasting means that some of them have waited for long enough to show that no
	// worker is about to take them, and confirmed that workers have reported since.
	lasting, confirmed bool
	// idlePods take none of them, although they have room and others are full.
	idlePods int

	// limited names a queue whose jobs wait although workers have room, as
	// behind a rate limiter. limitedPods is how many pods such queues can use.
	limited     string
	limitedPods int
}

// followBacklog measures each queue in which jobs wait.
func (a *assessment) followBacklog() {
	b, last, next := &a.backlog, a.state.flows, map[string]*flow{}
	backlogged := 0
	for _, q := range a.queues {
		if hasBacklog(q) {
			backlogged++
		}
	}
	for i := range a.queues {
		q := &a.queues[i]
		switch f := last[q.Name]; {
		case !hasBacklog(*q):
			// How long a job takes is worth remembering until the next backlog.
			if f != nil && a.Settings.MaxWait.IsSet() && len(next) < maxFlows/2 {
				next[q.Name] = &flow{queue: q.Name, jobTime: f.jobTime}
			}
		case len(next) == maxFlows:
			b.helpable += q.Waiting
			b.unfollowed += q.Waiting
		default:
			next[q.Name] = cmp.Or(f, &flow{queue: q.Name})
			a.followQueue(next[q.Name], q, backlogged)
		}
	}
	a.state.flows = next
}

func hasBacklog(q scalers.Queue) bool { return q.Waiting > 0 && !q.Paused }

func (a *assessment) followQueue(f *flow, q *scalers.Queue, backloggedQueues int) {
	b, moved := &a.backlog, f.waiting == 0 || q.Taken != f.taken
	f.follow(q, a.occupancyOf(q, backloggedQueues), a.now)
	takers := a.countTakers(f, q)
	a.followLimit(&f.limit, q, takers, moved)

	b.flows = append(b.flows, f)
	b.oldestWait = max(b.oldestWait, a.now.Sub(f.oldest))
	if f.limit.applies(a.now) {
		b.limited, b.limitedPods = cmp.Or(b.limited, q.Name), max(b.limitedPods, f.limit.pods)
		return
	}
	b.helpable += q.Waiting
	if a.now.Sub(f.since) >= backlogLasts {
		b.lasting = true
		b.confirmed = b.confirmed || takers.full+takers.partial > 0
		b.idlePods = max(b.idlePods, takers.idle/a.capacity.workersPerPod())
	}
}

func (a *assessment) isLate() bool {
	limit := a.Settings.MaxWait
	return limit.IsSet() && slices.ContainsFunc(a.backlog.flows, func(f *flow) bool { return a.now.Sub(f.oldest) > limit.For(f.queue) })
}

// occupancy is how much of the workers a queue's jobs take up.
type occupancy struct {
	jobs float64
	// slots is in units of which a pod has jobsPerPod, whatever its prefetch or its limits let it hold.
	slots float64
}

// occupancyOf goes by the fact that while jobs wait, the workers hold all that
// they can. Their reports lag, and jobs missing from those would seem to have finished.
func (a *assessment) occupancyOf(q *scalers.Queue, backloggedQueues int) occupancy {
	c, perPod := a.capacity, a.Settings.JobsPerPod
	unreported := max(0, c.slots-max(c.jobs, a.running+a.reported.overdue))
	o := occupancy{jobs: float64(q.Running) + float64(unreported)/float64(backloggedQueues)}

	// The queue's jobs may be running on terminating pods and in other workloads too.
	o.slots = o.jobs
	if a.inQueues > 0 {
		o.slots -= float64(q.Running) * float64(a.inQueues-a.running) / float64(a.inQueues)
	}
	if room := max(c.slots, c.jobs); room > 0 {
		o.slots *= float64(c.pods) * perPod / float64(room)
	}
	o.slots = min(o.slots, float64(a.state.size.pods)*perPod)
	return o
}
