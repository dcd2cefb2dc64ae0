package policy

import "time"

// A Guard is an annotation on the ScaledObject that stops KEDA from scaling to zero.
type Guard int

// The guards. Each has a side effect, so neither will do at all times.
const (
	NoGuard Guard = iota
	// ForceActivation leaves the HPA free to scale in, but keeps restarting KEDA's cooldown.
	ForceActivation
	// PauseScaleIn lets the cooldown run, but stops the HPA from scaling in too.
	PauseScaleIn
)

// Sleep is what Kubernetes says about a workload's way to zero.
type Sleep struct {
	// Guard is the one that is in place.
	Guard Guard
	// Surplus is how many replicas the HPA could remove. It is negative while the workload sleeps.
	Surplus int
	// Cooldown is KEDA's cooldownPeriod, and ScaleInWindow the HPA's stabilization window.
	Cooldown, ScaleInWindow time.Duration
	// CooldownEnds is when KEDA would scale to zero, if no trigger were active until then.
	CooldownEnds time.Time
	// OtherTriggerActive means that a trigger of another scaler keeps the workload awake.
	OtherTriggerActive bool
}

// A SleepGuard chooses one workload's [Guard]. An idle pod can take a job while
// busyhold is down, so there has to be one until the cooldown is over.
type SleepGuard struct {
	idleSince time.Time
}

// Next returns the guard that should be in place.
func (g *SleepGuard) Next(now time.Time, action AwakeAction, s Sleep) Guard {
	switch {
	case action == LeaveAwake:
		return s.Guard
	case s.Surplus < 0:
		g.idleSince = time.Time{}
		return NoGuard
	case action == SetAwake, s.OtherTriggerActive:
		g.idleSince = time.Time{}
		return s.guardWhileActive()
	case g.idleSince.IsZero():
		g.idleSince = now
	}
	return s.guardInCooldown(now, now.Sub(g.idleSince))
}

func (s Sleep) guardWhileActive() Guard {
	// With nothing to scale in, a pause does no harm, and keeping it saves two writes for each job.
	if s.Guard == PauseScaleIn && s.Surplus == 0 {
		return PauseScaleIn
	}
	return ForceActivation
}

func (s Sleep) guardInCooldown(now time.Time, idleFor time.Duration) Guard {
	// KEDA before 2.19 does not say which triggers are active, and one may be so for ever.
	cooldownIsRenewed := idleFor > 2*s.Cooldown
	// The HPA gets half of the cooldown to remove the surplus, which delays sleep by as much at most.
	hpaIsScalingIn := s.Surplus > 0 && max(s.ScaleInWindow, idleFor) < s.Cooldown/2
	switch {
	case !now.Before(s.CooldownEnds), cooldownIsRenewed:
		return NoGuard
	case hpaIsScalingIn:
		return ForceActivation
	}
	return PauseScaleIn
}
