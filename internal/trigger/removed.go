package trigger

import (
	"maps"
	"slices"
	"strings"
)

// A removal is a setting that an earlier release took.
type removal struct {
	// value is empty if the whole key has gone.
	key, value, instead string
}

var removals = []removal{
	{key: "smoothing", instead: "set maxWait to how long a job may wait"},
	{key: "clearWithin", instead: "set maxWait to how long a job may wait"},
	{key: "protectAfter", instead: "set longestJob, and give the pods a grace period that covers it"},
	{key: "scaleIn", value: "idle-first", instead: "use auto, the default, which also removes idle pods first"},
}

// Removed returns an error for each setting in the metadata that has been
// removed. Each names what takes the setting's place.
func Removed(metadata map[string]string) (errs []*Error) {
	for _, typed := range slices.Sorted(maps.Keys(metadata)) {
		text := Plain.clean(metadata[typed])
		for _, r := range removals {
			switch {
			case text == "", !strings.EqualFold(typed, r.key):
			case r.value == "":
				errs = append(errs, &Error{Key: typed, Problem: "has been removed; " + r.instead})
			case sameWords(text, r.value):
				errs = append(errs, &Error{Key: typed, Problem: r.value + " has been removed; " + r.instead})
			}
		}
	}
	return errs
}

func isRemovedKey(typed string) bool {
	return slices.ContainsFunc(removals, func(r removal) bool { return r.value == "" && strings.EqualFold(typed, r.key) })
}
