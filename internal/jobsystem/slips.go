package jobsystem

import (
	"strings"
	"unicode"

	"github.com/busyhold/busyhold/internal/trigger"
)

// refuseSlips is for job systems to which a misspelt queue looks like an empty one.
// forWildcards says how else to select several queues.
func refuseSlips(f *trigger.Fields, queues []string, forWildcards string) {
	const separate = "has a %s inside a name; separate names with commas, and use queuePattern for one that really has a %[1]s"
	for _, name := range queues {
		switch {
		case strings.Contains(name, "*"):
			f.Fail("queues", "takes no wildcards; %s", forWildcards)
		case strings.Contains(name, ";"):
			f.Fail("queues", separate, "semicolon")
		case strings.ContainsFunc(name, unicode.IsSpace):
			f.Fail("queues", separate, "space")
		}
	}
}
