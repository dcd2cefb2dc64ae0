package marks

import (
	"maps"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/busyhold/busyhold/internal/policy"
)

var (
	owner = Owner{ScaledObject: "worker", Target: "Deployment/worker"}
	every = []policy.Marks{{}, {Cost: -200}, {Cost: -100}, {Pin: true}, {Cost: -100, Pin: true}}
)

func patched(a Annotations, want policy.Marks) Annotations {
	next := Annotations{}
	maps.Copy(next, a)
	for key, value := range a.Changes(owner, want) {
		if value == nil {
			delete(next, key)
		} else {
			next[key] = *value
		}
	}
	return next
}

func TestUsersValuesSurviveAnySequenceOfMarks(t *testing.T) {
	for _, users := range []Annotations{
		{},
		{DeletionCost: "7", SafeToEvict: "true"},
		{DeletionCost: "-200", SafeToEvict: "false", DoNotDisrupt: "true"}, // the same as ours
		{DoNotDisrupt: ""},
	} {
		for _, first := range every {
			for _, second := range every {
				a := patched(patched(users, first), second)
				if got := a.Marks(); got != second {
					t.Errorf("%v, then %v and %v: reads as %v", users, first, second, got)
				}
				if again := a.Changes(owner, second); len(again) > 0 {
					t.Errorf("%v: marking %v twice writes %v", users, second, again)
				}
				if diff := cmp.Diff(users, patched(a, policy.Marks{})); diff != "" {
					t.Errorf("%v, then %v and %v, is not restored:\n%s", users, first, second, diff)
				}
			}
		}
	}
}

func TestValueThatTheUserSetsOverOursIsKept(t *testing.T) {
	idle := policy.Marks{Cost: -200}
	a := patched(Annotations{DeletionCost: "7"}, idle)
	a[DeletionCost] = "9"
	for _, a := range []Annotations{a, patched(a, idle)} {
		if diff := cmp.Diff(Annotations{DeletionCost: "9"}, patched(a, policy.Marks{})); diff != "" {
			t.Error(diff)
		}
	}
}

// Pods outlive an upgrade of busyhold, so this record must stay readable.
func TestVersion1RecordIsRestored(t *testing.T) {
	a := Annotations{
		DeletionCost: "-200", SafeToEvict: "false", DoNotDisrupt: "true",
		Key: `{"version":1,"scaledObject":"worker","target":"Deployment/worker","set":{` +
			`"cluster-autoscaler.kubernetes.io/safe-to-evict":{"value":"false"},` +
			`"controller.kubernetes.io/pod-deletion-cost":{"value":"-200","was":"7"},` +
			`"karpenter.sh/do-not-disrupt":{"value":"true"}}}`,
	}
	if got, marked := a.Owner(); !marked || got != owner || a.Marks() != (policy.Marks{Cost: -200, Pin: true}) {
		t.Errorf("read as %v of %v", a.Marks(), got)
	}
	if diff := cmp.Diff(Annotations{DeletionCost: "7"}, patched(a, policy.Marks{})); diff != "" {
		t.Error(diff)
	}
}

func TestRecordOfANewerVersionIsLeftAlone(t *testing.T) {
	for _, record := range []string{`{"version":2}`, `{"version":2,"set":["another shape"]}`} {
		if changes := (Annotations{Key: record}).Changes(owner, policy.Marks{Cost: -200}); len(changes) > 0 {
			t.Errorf("%s: would write %v", record, changes)
		}
	}
}

func FuzzRecord(f *testing.F) {
	f.Add(`{"version":1,"set":{"other":{"value":"x","was":"y"}}}`, "5")
	f.Add(`not json`, "-200")
	f.Fuzz(func(t *testing.T, record, cost string) {
		a := Annotations{Key: record, DeletionCost: cost, "other": "x"}
		for _, want := range every {
			if got := patched(a, want); got["other"] != "x" || (a.record().Version <= version && got.Marks() != want) {
				t.Errorf("wanting %v gave %v", want, got)
			}
		}
	})
}
