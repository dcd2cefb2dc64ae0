package policy

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

func TestPodsAreMarked(t *testing.T) {
	var none Marks
	idle, light, pinned := Marks{Cost: costIdle}, Marks{Cost: costLight}, Marks{Pin: true}
	pinning := trigger.Settings{ProtectNodes: trigger.PinAlways}
	ab := deployment("a b")
	oneBusy, allIdle := snapshot(0, busy("a"), worker("b")), snapshot(0, idlers("a b")...)
	undated := scalers.Job{Count: 1, Selected: true, Started: epoch, Earlier: true}
	bothUndated := snapshot(0, worker("a", undated), worker("b", undated))

	for name, tc := range map[string]struct {
		settings trigger.Settings
		snap     scalers.Snapshot
		target   Target
		others   []Trigger
		want     []Marks
	}{
		"idle beside a busy one":   {snap: oneBusy, target: ab, want: []Marks{none, idle}},
		"no longer, once busy":     {snap: oneBusy, target: ab.withMarks("a", idle), want: []Marks{none, idle}},
		"as they are, if all idle": {snap: allIdle, target: ab.withMarks("a", idle), want: []Marks{idle, none}},
		"as they are, in doubt":    {snap: recovering(allIdle), target: ab.withMarks("a", idle), want: []Marks{idle, none}},
		"as they are, terminating": {snap: oneBusy, target: ab.without("b"), want: []Marks{none, none}},
		"not idle, half informed":  {snap: oneBusy, target: ab.withMarks("a", idle), others: []Trigger{unread}, want: []Marks{none, none}},
		"not under hold": {
			settings: trigger.Settings{ScaleIn: trigger.Hold}, snap: oneBusy, target: ab.withMarks("b", idle), want: []Marks{none, none},
		},
		"not in a StatefulSet": {
			snap: oneBusy, target: ab.with(func(t *Target) { t.NoReplicaSet = "it is a StatefulSet" }), want: []Marks{none, none},
		},
		"idle with only young jobs": {
			settings: trigger.Settings{ProtectAfter: time.Minute}, snap: snapshot(0, busy("a"), worker("b", job(0))), target: ab,
			want: []Marks{none, idle},
		},
		"by load under least-busy": {
			settings: trigger.Settings{ScaleIn: trigger.LeastBusy}, target: deployment("a b c"),
			snap: snapshot(0, worker("a", jobs(3)), worker("b", jobs(2)), worker("c")), want: []Marks{none, light, idle},
		},
		"not idle when silent under least-busy": {
			settings: trigger.Settings{ScaleIn: trigger.LeastBusy}, target: ab,
			snap: edit(snapshot(0, busy("a")), func(s *scalers.Snapshot) { s.Silent = []string{"b"} }), want: []Marks{light, none},
		},
		"as another replica left them, until protectAfter tells": {
			settings: trigger.Settings{ProtectAfter: time.Minute, ProtectNodes: trigger.PinAlways}, snap: bothUndated,
			target: ab.withMarks("a", pinned).withMarks("b", idle), want: []Marks{pinned, idle},
		},
		"as another replica left them, until protectUntil tells": {
			settings: trigger.Settings{ProtectUntil: time.Hour, ProtectNodes: trigger.PinAlways}, snap: bothUndated,
			target: ab.withMarks("a", pinned).withMarks("b", idle), want: []Marks{pinned, idle},
		},
		"pinned while busy":     {settings: pinning, snap: oneBusy, target: ab, want: []Marks{pinned, idle}},
		"unpinned when idle":    {settings: pinning, snap: allIdle, target: ab.withMarks("a", pinned), want: []Marks{none, none}},
		"unpinned when unasked": {snap: oneBusy, target: ab.withMarks("a", pinned), want: []Marks{none, idle}},
		"unpinned under steady traffic": {
			settings: pinning, snap: snapshot(0, unsure(worker("a")), busy("b")), target: ab.withMarks("a", pinned), want: []Marks{none, pinned},
		},
		"still pinned after an outage": {
			settings: pinning, snap: recovering(snapshot(0)), target: ab.withMarks("a", pinned), want: []Marks{pinned, none},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var got []Marks
			for _, v := range newRig(tc.settings).read(tc.snap, tc.target, tc.others...).Pods {
				got = append(got, v.Want)
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("marks (-want +got):\n%s", diff)
			}
		})
	}
}
