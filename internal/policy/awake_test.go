package policy

import "testing"

func TestWorkloadIsKeptAwakeWhileItHasPodsAndMayBeWorking(t *testing.T) {
	inactive, active, failing := another(queue(0)), another(queue(1)), Trigger{State: Failing}
	inactive.ID = 1
	idleSize := Target{Replicas: 2, MinReplicas: 3}
	awake, asleep, unknown := Target{Replicas: 2}, Target{}, Target{Unknown: "the API server is out of reach"}
	for name, c := range map[string]struct {
		triggers []Trigger
		target   Target
		asked    bool
		want     AwakeAction
	}{
		"one active trigger is enough":               {[]Trigger{inactive, active}, awake, true, SetAwake},
		"an outage begins in the cooldown":           {[]Trigger{inactive, failing}, awake, true, SetAwake},
		"the work is done":                           {[]Trigger{inactive, inactive}, awake, true, ClearAwake},
		"a trigger is unreadTrigger after a restart": {[]Trigger{inactive, unreadTrigger}, awake, true, LeaveAwake},
		"KEDA has yet to wake it":                    {[]Trigger{active}, asleep, true, LeaveAwake},
		"an outage finds it asleep":                  {[]Trigger{failing}, asleep, true, ClearAwake},
		"an outage finds it at its idle size":        {[]Trigger{failing}, idleSize, true, ClearAwake},
		"KEDA went to zero during the write":         {[]Trigger{failing}, asleep, false, ClearAwake},
		"an unasked replica loses the broker":        {[]Trigger{failing}, awake, false, LeaveAwake},
		"an unasked replica sees no work":            {[]Trigger{inactive}, awake, false, LeaveAwake},
		"unknown replicas may be zero":               {[]Trigger{active}, unknown, true, LeaveAwake},
		"unknown replicas may be busy":               {[]Trigger{failing}, unknown, true, LeaveAwake},
		"unknown replicas have no work":              {[]Trigger{inactive}, unknown, true, ClearAwake},
	} {
		if got := new(Workload).Decide(Input{Triggers: c.triggers, Target: c.target, Asked: c.asked}).Actions.Awake; got != c.want {
			t.Errorf("%s: got action %d, want %d", name, got, c.want)
		}
	}
}
