package trigger

import (
	"regexp"
	"strings"

	"github.com/agnivade/levenshtein"
)

// An Error says what is wrong with one key. It never repeats the key's value,
// since any value may be a secret in the wrong place.
type Error struct {
	// Key is spelled as the user spelled it.
	Key     string
	Problem string
}

func (e *Error) Error() string { return e.Key + ": " + e.Problem }

var plausibleKey = regexp.MustCompile(`^[A-Za-z][\w. -]{0,39}$`)

// UnknownKey is the error for a key that is not among known, and suggests
// the nearest if at least half of it matches.
func UnknownKey(typed string, known []string) *Error {
	if !plausibleKey.MatchString(typed) {
		// A slip in YAML can turn a URL, password and all, into a key.
		return &Error{Key: "(hidden)", Problem: "unknown key, not shown because it looks like a value"}
	}
	nearest, least := "", 0
	for _, name := range known {
		distance := levenshtein.ComputeDistance(strings.ToLower(typed), strings.ToLower(name))
		if nearest == "" || distance < least {
			nearest, least = name, distance
		}
	}
	if 2*least > max(len(typed), len(nearest)) {
		return &Error{Key: typed, Problem: "unknown key, and no known one is spelled like it"}
	}
	return &Error{Key: typed, Problem: "unknown key; the nearest is " + nearest}
}
