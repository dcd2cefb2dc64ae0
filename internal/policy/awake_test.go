package policy

import "testing"

func TestWorkloadIsKeptAwakeWhileItHasPodsAndMayBeWorking(t *testing.T) {
	type states = []TriggerState
	awake, asleep, unknown := Target{Replicas: 2}, Target{}, Target{Unknown: "the API server is out of reach"}
	for name, c := range map[string]struct {
		in   AwakeInput
		want AwakeAction
	}{
		"one active trigger is enough":        {AwakeInput{states{TriggerInactive, TriggerActive}, awake, 0, true}, SetAwake},
		"an outage begins in the cooldown":    {AwakeInput{states{TriggerInactive, TriggerFailing}, awake, 0, true}, SetAwake},
		"the work is done":                    {AwakeInput{states{TriggerInactive, TriggerInactive}, awake, 0, true}, ClearAwake},
		"a trigger is unread after a restart": {AwakeInput{states{TriggerInactive, TriggerUnread}, awake, 0, true}, LeaveAwake},
		"KEDA has yet to wake it":             {AwakeInput{states{TriggerActive}, asleep, 0, true}, LeaveAwake},
		"an outage finds it asleep":           {AwakeInput{states{TriggerFailing}, asleep, 0, true}, ClearAwake},
		"an outage finds it at its idle size": {AwakeInput{states{TriggerFailing}, awake, 3, true}, ClearAwake},
		"KEDA went to zero during the write":  {AwakeInput{states{TriggerFailing}, asleep, 0, false}, ClearAwake},
		"an unasked replica loses the broker": {AwakeInput{states{TriggerFailing}, awake, 0, false}, LeaveAwake},
		"an unasked replica sees no work":     {AwakeInput{states{TriggerInactive}, awake, 0, false}, LeaveAwake},
		"unknown replicas may be zero":        {AwakeInput{states{TriggerActive}, unknown, 0, true}, LeaveAwake},
		"unknown replicas may be busy":        {AwakeInput{states{TriggerFailing}, unknown, 0, true}, LeaveAwake},
		"unknown replicas have no work":       {AwakeInput{states{TriggerInactive}, unknown, 0, true}, ClearAwake},
	} {
		if got := KeepAwake(c.in); got != c.want {
			t.Errorf("%s: got action %d, want %d", name, got, c.want)
		}
	}
}
