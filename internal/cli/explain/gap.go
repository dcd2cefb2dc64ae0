package explain

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/busyhold/busyhold/internal/cli/remote"
	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/internal/status/prose"
)

const (
	hpaTolerance = 0.1
	// hpaLag allows for the HPA's sync period, and for the spacing of samples.
	hpaLag = 30 * time.Second

	withinTolerance = "The HPA ignores a difference of up to 10%."
	limitedByPolicy = "The HPA's behavior policies limit each step."
)

// A gap is the difference between the replicas that a workload has and those that its triggers want.
type gap struct {
	object   remote.Object
	triggers []status.Trigger
	now      time.Time
	current  int
}

func wanted(triggers []status.Trigger) int {
	most := 0
	for _, t := range triggers {
		if scales(t) {
			most = max(most, t.WantedReplicas)
		}
	}
	return most
}

// explain names the setting of KEDA or the HPA that accounts for the gap, if there is a gap.
func (g gap) explain() string {
	o, want := g.object, wanted(g.triggers)
	goal := min(max(want, o.Min), o.Max)
	if want == 0 {
		goal = o.Idle
	}
	var why []string
	switch {
	case goal < want:
		why = append(why, fmt.Sprintf("maxReplicaCount allows only %d.", goal))
	case goal > want:
		why = append(why, fmt.Sprintf("minReplicaCount keeps %d.", goal))
	}
	switch {
	case g.current < goal:
		why = append(why, g.whyNotScaledOut())
	case g.current > goal:
		why = append(why, g.whyNotScaledIn(goal))
	}
	if g.current > goal && len(o.OtherTriggers) > 0 {
		why = append(why, "Another trigger ("+prose.Some(o.OtherTriggers)+") may want more, and the highest wins.")
	}
	return strings.Join(why, " ")
}

func (g gap) whyNotScaledOut() string {
	switch up := g.object.Up; {
	case up.Paused:
		return "The annotation autoscaling.keda.sh/paused-scale-out stops it."
	case g.current == 0:
		return "KEDA has yet to wake it."
	case up.Disabled:
		return "The HPA's behavior disables scaling out."
	case g.tolerated():
		return withinTolerance
	case up.Window > 0:
		return fmt.Sprintf("The HPA scales out only once more have been wanted for its whole stabilization window (%s).", prose.Span(up.Window))
	case up.HasPolicies:
		return limitedByPolicy
	}
	return "The HPA follows in steps, usually 15s apart."
}

func (g gap) whyNotScaledIn(goal int) string {
	down := g.object.Down
	wantedFewerFor := min(g.now.Sub(g.lastWanted(g.current)), g.historyLength())
	switch {
	case down.Paused:
		return "The annotation autoscaling.keda.sh/paused-scale-in stops it."
	case goal == 0:
		return fmt.Sprintf("KEDA scales to zero once no trigger has been active for cooldownPeriod (%s)%s.",
			prose.Span(g.object.Cooldown), toGo(g.object.Cooldown, g.now, g.lastWanted(1)))
	case down.Disabled:
		return "The HPA's behavior disables scaling in."
	case g.tolerated():
		return withinTolerance
	case down.Window > 0 && wantedFewerFor < down.Window+hpaLag:
		return fmt.Sprintf("The HPA scales in only once fewer have been wanted for its whole stabilization window (%s)%s.",
			prose.Span(down.Window), toGo(down.Window, g.now, g.lastWanted(g.current)))
	case down.HasPolicies:
		return limitedByPolicy
	case wantedFewerFor < hpaLag:
		return "The HPA follows at its next sync, usually within 15s."
	}
	return "The stabilization window does not account for that; kubectl describe hpa may."
}

// tolerated reports whether the gap is too small for the HPA to act on.
func (g gap) tolerated() bool {
	pods := 0.0
	for _, t := range g.triggers {
		if t.JobsPerPod > 0 {
			pods = max(pods, t.Value/t.JobsPerPod)
		}
	}
	return math.Abs(pods/float64(g.current)-1) <= hpaTolerance
}

// lastWanted returns the last time at which some trigger wanted at least that
// many replicas, or zero if no history goes back that far.
func (g gap) lastWanted(replicas int) time.Time {
	var last time.Time
	for _, t := range g.triggers {
		until := g.now
		for _, s := range slices.Backward(t.History) {
			if s.WantedReplicas >= replicas {
				if until.After(last) {
					last = until
				}
				break
			}
			until = s.At
		}
	}
	return last
}

// historyLength is how far back the histories of all triggers go.
func (g gap) historyLength() time.Duration {
	shortest := time.Duration(math.MaxInt64)
	for _, t := range g.triggers {
		if len(t.History) == 0 {
			return 0
		}
		shortest = min(shortest, g.now.Sub(t.History[0].At))
	}
	return shortest
}

func toGo(wait time.Duration, now, since time.Time) string {
	left := since.Add(wait).Sub(now)
	if since.IsZero() || left < time.Second {
		return ""
	}
	return ": about " + prose.Span(left) + " to go"
}
