package marks

import (
	"maps"
	"testing"
)

func afterPatch(annotations map[string]string, patch Patch) map[string]string {
	result := map[string]string{}
	maps.Copy(result, annotations)
	for key, value := range patch {
		delete(result, key)
		if value != nil {
			result[key] = *value
		}
	}
	return result
}

var awakeOwner = AwakeOwner{Owner{ScaledObject: "worker", Target: "Deployment/worker"}, "busyhold.keda:9090"}

func TestKeepAwakeIsStoredInAFixedFormAndUndone(t *testing.T) {
	users := map[string]string{"team": "shop"}
	set := afterPatch(users, AwakeOf(users).Set(awakeOwner))
	want := map[string]string{
		"team": "shop", "autoscaling.keda.sh/force-activation": "true",
		"busyhold/awake": `{"version":1,"scaledObject":"worker","target":"Deployment/worker","scaler":"busyhold.keda:9090"}`,
	}
	if !maps.Equal(set, want) {
		t.Errorf("set %v", set)
	}
	if again := AwakeOf(set).Set(awakeOwner); len(again) > 0 {
		t.Errorf("setting it again writes %v", again)
	}
	if cleared := afterPatch(set, AwakeOf(set).Clear()); !maps.Equal(cleared, users) {
		t.Errorf("clearing it leaves %v", cleared)
	}
}

func TestForceActivationThatBusyholdDidNotSetIsNeverChanged(t *testing.T) {
	record := *Awake{}.Set(awakeOwner)[AwakeKey]
	for name, annotations := range map[string]map[string]string{
		"the user's true":       {ForceActivation: "true"},
		"the user's false":      {ForceActivation: "false"},
		"ours, since changed":   {ForceActivation: "false", AwakeKey: record},
		"an unreadable record":  {ForceActivation: "true", AwakeKey: "{"},
		"a later version's own": {ForceActivation: "true", AwakeKey: `{"version":2}`},
	} {
		a := AwakeOf(annotations)
		for _, patch := range []Patch{a.Set(awakeOwner), a.Clear()} {
			if _, changed := patch[ForceActivation]; changed {
				t.Errorf("%s is changed by %v", name, patch)
			}
		}
	}
}
