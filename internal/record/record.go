// Package record follows each pod to its end, and says what became of its jobs.
// It does no I/O and reads no clock.
//
// No broker says that a job was cut short. So the record keeps each pod's last
// reported jobs, and judges them by how and when the worker's container exited.
package record

import (
	"slices"
	"time"

	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/scalers"
)

// Input is what is known of a workload's pods at one moment.
type Input struct {
	Now  time.Time
	Pods []Pod
	// Replicas is the number asked for.
	Replicas int
	// Template changes whenever the pods' template does. Rollout means that some pod has an older one.
	Template uint64
	Rollout  bool
	// LastSeen returns the final state of a pod that is no longer in Pods, if that is known.
	LastSeen func(uid string) (Life, bool)
}

// A Pod is what Kubernetes and the broker say about one pod.
type Pod struct {
	Name, UID string
	Life
	Shutdown Shutdown

	// Workers are those that report from it. There are none while the broker cannot be read.
	Workers []*scalers.Worker
	// MayHoldJob means that it may run a job which no report shows.
	MayHoldJob bool
}

// Life is how far a pod's worker has come towards its end.
type Life struct {
	// StopAt is when the pod was told to stop, or zero.
	StopAt  time.Time
	Evicted bool
	// Running means that a worker's container runs.
	Running bool
	// Exit is the latest of such a container, or zero.
	Exit Exit
}

// An Exit is the end of a container. Kubernetes gives its times in whole seconds.
type Exit struct {
	At        time.Time
	Code      int
	OOMKilled bool
	// Alone means that another container of the pod runs a worker too, and still does.
	Alone bool
}

// A Shutdown is what a worker does about its jobs once its pod is told to stop.
type Shutdown struct {
	// Finishes means that it is known to wait for them, up to any Timeout.
	Finishes bool
	// Timeout, if set, is the soonest after that order that it gives up on them.
	// It exits cleanly even so. TimeoutMayBeLater means that the spec does not show all of the wait.
	Timeout           time.Duration
	TimeoutMayBeLater bool
	// Slots, if set, is the most jobs that it runs. Any more that it holds are only prefetched.
	Slots int
}

// A Record follows the pods of one workload. Its zero value is ready to use.
type Record struct {
	pods     []*follower
	template uint64
	// rolloutAt is the last sign of a rollout.
	rolloutAt time.Time
}

// Update returns the jobs whose outcome has become known since the last call.
func (r *Record) Update(in Input) (jobs []status.StoppedJob) {
	if in.Rollout || (len(r.pods) > 0 && in.Template != r.template) {
		r.rolloutAt = in.Now
	}
	r.template = in.Template

	for _, f := range r.pods {
		f.gone = true
	}
	for i := range in.Pods {
		r.followerOf(&in.Pods[i], i, in.Now).see(in.Pods[i], in.Now)
	}
	for _, f := range r.pods {
		if f.gone {
			f.seeGone(&in)
		}
	}

	for _, f := range r.pods {
		if f.needsCause(in.Now) {
			f.cause = r.causeOfStop(f, &in)
		}
		jobs = append(jobs, f.settle(in.Now)...)
	}
	r.pods = slices.DeleteFunc(r.pods, func(f *follower) bool { return f.gone })
	return jobs
}

// followerOf looks first at the pod's own position, where its follower usually is.
func (r *Record) followerOf(pod *Pod, position int, now time.Time) *follower {
	if position < len(r.pods) && r.pods[position].pod.UID == pod.UID {
		return r.pods[position]
	}
	if i := slices.IndexFunc(r.pods, func(f *follower) bool { return f.pod.UID == pod.UID }); i >= 0 {
		return r.pods[i]
	}
	f := &follower{foundAt: now, settledExit: pod.Exit.At}
	r.pods = slices.Insert(r.pods, min(position, len(r.pods)), f)
	return f
}

// causeOfStop infers why a pod was told to stop, since Kubernetes records only evictions.
func (r *Record) causeOfStop(f *follower, in *Input) status.StopCause {
	switch {
	case f.pod.Evicted:
		return status.Eviction
	case in.Replicas == 0:
		return status.ScaleIn
	case f.stopSeenAt.Sub(r.rolloutAt) < rolloutLingers:
		return status.Rollout
	case r.podsJustBefore(f.stopSeenAt) > in.Replicas:
		return status.ScaleIn
	}
	return status.Deletion
}

// podsJustBefore counts those that were staying until that moment, which leaves out any replacement.
func (r *Record) podsJustBefore(moment time.Time) (n int) {
	for _, f := range r.pods {
		wasStaying := f.stopSeenAt.IsZero() || !f.stopSeenAt.Before(moment)
		if wasStaying && f.foundAt.Before(moment) {
			n++
		}
	}
	return n
}
