package policy

import (
	"testing"

	"github.com/busyhold/busyhold/internal/trigger"
)

func TestEachPodSaysWhyItIsKept(t *testing.T) {
	seen, target := queue(0, busy("a"), process("b")), deployment("a b")
	holder := another(seen)
	holder.Settings.ScaleIn = trigger.Hold

	for name, tc := range map[string]struct {
		decision     decision
		ofBusy, idle KeptBy
	}{
		"before the idle pod is marked": {newRig(trigger.Settings{}).read(seen, target), KeptByWork, KeptByOrder},
		"once it is":                    {newRig(trigger.Settings{}).settle(seen, target), KeptByWork, ""},
		"when another trigger holds":    {newRig(trigger.Settings{}).read(seen, target, holder), KeptByWork, KeptByHold},
		"with least-busy":               {newRig(trigger.Settings{ScaleIn: trigger.LeastBusy}).read(seen, target), "", ""},
	} {
		a, b := tc.decision.Pods[0], tc.decision.Pods[1]
		expect(t, name+", the busy pod", a.KeptBy, tc.ofBusy)
		expect(t, name+", the idle pod", b.KeptBy, tc.idle)
	}
}
