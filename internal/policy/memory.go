package policy

import (
	"slices"
	"time"
)

// Memory carries what one decision leaves for the next. It is never changed, so it may be shared.
type Memory struct {
	triggers []triggerMemory
	index    podIndex
	ranks    []rankRange
}

// triggerMemory is what each stage remembers of one trigger, from the last time that it had a snapshot.
type triggerMemory struct {
	id int
	// read means that the trigger had a snapshot at the last decision.
	read bool

	takes takeMemory
	work  workMemory
	risk  riskMemory
	size  size
	flows flows
	rates *rateMemory
	// requested is the pods that the jobs called for.
	requested int
	told      told
}

// told is what has to be remembered of an answer. Before the first, it is neither active nor inactive.
type told struct {
	active, inactive bool
	holdingSince     time.Time
}

func (a *assessment) memory(id int, answer *Answer) triggerMemory {
	return triggerMemory{
		id: id, read: true,
		takes: a.own.takeMemory, work: a.work.workMemory, risk: a.risk.riskMemory, size: a.size,
		flows: a.backlog.flows, rates: a.demand.rates, requested: a.demand.pods,
		told: told{active: answer.Active, inactive: !answer.Active, holdingSince: answer.HoldingSince},
	}
}

// whileUnread carries the memory over a decision at which the trigger has no snapshot.
func (m triggerMemory) whileUnread(id int) triggerMemory {
	m.id, m.read = id, false
	return m
}

var neverRead triggerMemory

func (m Memory) recall(id int) *triggerMemory {
	for i := range m.triggers {
		if m.triggers[i].id == id {
			return &m.triggers[i]
		}
	}
	return &neverRead
}

// podsOfOthers is the most pods that another trigger held or asked for at the last decision.
func (in *Input) podsOfOthers(id int) (most int) {
	for i := range in.Memory.triggers {
		if other := &in.Memory.triggers[i]; other.id != id && other.read {
			most = max(most, other.size.pods, other.requested)
		}
	}
	return most
}

// byUID finds the entry for a pod in a list from the last decision, where it
// usually has the position that it has now. It returns the zero entry for a new pod.
func byUID[T interface{ podUID() string }](list []T, position int, uid string) (entry T) {
	if position < len(list) && list[position].podUID() == uid {
		return list[position]
	}
	if i := slices.IndexFunc(list, func(e T) bool { return e.podUID() == uid }); i >= 0 {
		return list[i]
	}
	return entry
}
