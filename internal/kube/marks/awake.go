package marks

import "encoding/json"

// The annotations that busyhold writes on a ScaledObject. ForceActivation stops
// KEDA from scaling to zero, and AwakeKey records that busyhold set it.
const (
	AwakeKey        = "busyhold/awake"
	ForceActivation = "autoscaling.keda.sh/force-activation"
)

// An AwakeOwner is on whose behalf a workload is kept awake.
type AwakeOwner struct {
	Owner
	// Scaler is a scalerAddress. A ScaledObject's triggers may name several
	// installations of busyhold, and each clears only what it set.
	Scaler string `json:"scaler"`
}

type awakeRecord struct {
	Version int `json:"version"`
	AwakeOwner
}

// Awake is the state of a ScaledObject's keep-awake annotations.
type Awake struct {
	// Owner is what the record says, if there is one.
	Owner AwakeOwner
	// Recorded means that there is a record which this version of busyhold may remove.
	Recorded bool
	// Ours means that ForceActivation is as busyhold set it.
	Ours bool
	// Foreign means that the user, or a newer busyhold, set it. It is then never changed.
	Foreign bool
}

// AwakeOf reads the state from all of a ScaledObject's annotations.
func AwakeOf(annotations map[string]string) Awake {
	value, present := annotations[ForceActivation]
	text, recorded := annotations[AwakeKey]
	if !recorded {
		return Awake{Foreign: present}
	}
	var r awakeRecord
	err := json.Unmarshal([]byte(text), &r)
	if r.Version > version {
		return Awake{Foreign: true}
	}
	ours := err == nil && value == "true"
	return Awake{Owner: r.AwakeOwner, Recorded: true, Ours: ours, Foreign: present && !ours}
}

// Set returns the patch that keeps the workload awake, which is empty if there is nothing to change.
func (a Awake) Set(owner AwakeOwner) Patch {
	if a.Foreign || (a.Ours && a.Owner == owner) {
		return nil
	}
	text, _ := json.Marshal(awakeRecord{version, owner}) // strings and numbers always encode
	return Patch{ForceActivation: new("true"), AwakeKey: new(string(text))}
}

// Clear returns the patch that removes what busyhold wrote.
func (a Awake) Clear() Patch {
	switch {
	case a.Ours:
		return Patch{ForceActivation: nil, AwakeKey: nil}
	case a.Recorded:
		return Patch{AwakeKey: nil}
	}
	return nil
}
