package history

import (
	"slices"
	"time"
)

// Rules are what a ScaledObject does with its triggers' answers.
type Rules struct {
	Min, Max int
	// CanSleep means that it goes to zero once no trigger has been active for Cooldown.
	CanSleep bool
	// Window is the HPA's stabilization window for scale-in.
	Window, Cooldown time.Duration
}

// An Estimator turns an observer's answers into the replicas that KEDA and the
// HPA would have set. The pods that ran were kept by a window and a cooldown, so
// to compare them with the bare answers would flatter busyhold.
type Estimator struct {
	// wishes are those that may yet be the highest in the window: each is later and lower than the last.
	wishes   []wish
	activeAt time.Time
}

type wish struct {
	at       time.Time
	replicas int
}

// Replicas takes the latest answer, and returns the estimate.
func (e *Estimator) Replicas(now time.Time, wanted int, active bool, r Rules) int {
	if active {
		e.activeAt = now
	}
	if cooledDown := !active && now.Sub(e.activeAt) >= r.Cooldown; cooledDown && r.CanSleep {
		e.wishes = nil
		return 0
	}
	wanted = min(max(wanted, r.Min, 1), r.Max)
	e.wishes = slices.DeleteFunc(e.wishes, func(w wish) bool { return w.replicas <= wanted || now.Sub(w.at) >= r.Window })
	e.wishes = append(e.wishes, wish{now, wanted})
	return e.wishes[0].replicas
}
