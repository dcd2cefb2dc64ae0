package engine

import (
	"strings"
	"testing"

	"github.com/busyhold/busyhold/internal/policy"
)

func TestPodCountsOnceIfItWasBusyWhenToldToStop(t *testing.T) {
	states := map[string]policy.State{"idle": policy.Idle, "unsure": policy.Unsure, "young": policy.Young, "overdue": policy.Overdue, "busy": policy.Busy}
	// Each word is one look at the pod, and a ! means that it is terminating.
	for life, want := range map[string]int{
		"busy busy! busy! idle! gone": 1,
		"busy idle! gone":             1,
		"unsure unsure! busy! gone":   1,
		"busy gone gone":              1,
		"busy busy busy":              0,
		"busy idle idle! gone":        0,
		"unsure unsure! idle! gone":   0,
		"young young! gone":           0,
		"busy overdue overdue! gone":  0,
		"idle gone":                   0,
	} {
		var r removals
		for look := range strings.FieldsSeq(life) {
			var verdicts []policy.PodStatus
			if state, terminating := strings.CutSuffix(look, "!"); state != "gone" {
				verdicts = append(verdicts, policy.PodStatus{Pod: &policy.Pod{UID: "1", Terminating: terminating}, Load: policy.Load{State: states[state]}})
			}
			r.update(verdicts)
		}
		if r.count != want {
			t.Errorf("%s: counted %d, want %d", life, r.count, want)
		}
	}
}

func TestPodThatTakesOverANameIsCountedAfresh(t *testing.T) {
	var r removals
	for _, uid := range []string{"1", "2"} {
		r.update([]policy.PodStatus{{Pod: &policy.Pod{Name: "worker-0", UID: uid, Terminating: true}, Load: policy.Load{State: policy.Busy}}})
	}
	if r.count != 2 || len(r.pods) != 1 {
		t.Errorf("counted %d, and remembers %v", r.count, r.pods)
	}
}
