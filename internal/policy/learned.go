package policy

import (
	"maps"
	"slices"
)

// Learned is what a trigger has found out about its workers. It is stored in the
// checkpoint, so that the answers do not jump after a restart.
type Learned struct {
	// Queues are those of a trigger that names none, sorted. They hold for as long as the target has the pod template with that digest.
	Queues   []string `json:"queues,omitempty"`
	Template uint64   `json:"template,omitempty"`
	// Slots is how many jobs a pod runs at once, or 0 if unknown.
	Slots int `json:"slots,omitempty"`
	// PodStart is the seconds from a pod's creation to its worker's first report.
	PodStart Average `json:"podStart,omitzero"`
	// JobTimes are the seconds for which a job takes up a slot, by queue.
	JobTimes map[string]JobTime `json:"jobTimes,omitempty"`
}

func (l Learned) clone() Learned {
	l.Queues, l.JobTimes = slices.Clone(l.Queues), maps.Clone(l.JobTimes)
	return l
}

// Learned returns a copy of what the trigger with that ID has learned.
func (w *Workload) Learned(id int) Learned { return orNew(w.triggers[id]).learned.clone() }
