package engine

import "github.com/busyhold/busyhold/internal/policy"

// removals counts the pods that were told to stop while they were busy. A job
// may be reported only afterwards, so a pod is followed until it is gone.
type removals struct {
	count int
	pods  map[string]podFate // by UID
}

type podFate int

const (
	unremarkable podFate = iota
	busy
	counted
)

func (r *removals) update(verdicts []policy.PodStatus) {
	if len(verdicts) == 0 && len(r.pods) == 0 {
		return
	}
	next := make(map[string]podFate, len(verdicts))
	for _, v := range verdicts {
		fate := r.pods[v.Pod.UID]
		switch {
		case fate == counted:
		case v.Pod.Terminating && (fate == busy || v.Load.State == policy.Busy):
			fate = counted
			r.count++
		case v.Load.State == policy.Busy:
			fate = busy
		default:
			fate = unremarkable
		}
		next[v.Pod.UID] = fate
	}
	for uid, fate := range r.pods {
		if _, exists := next[uid]; !exists && fate == busy {
			r.count++
		}
	}
	r.pods = next
}
