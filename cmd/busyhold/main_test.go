package main

import (
	"runtime"
	"strings"
	"testing"
)

// execute returns all that a command line prints, and its exit status.
func execute(t *testing.T, args string) (string, int) {
	t.Helper()
	var out strings.Builder
	root := newRootCommand()
	root.SetArgs(strings.Fields(args))
	root.SetIn(strings.NewReader(""))
	root.SetOut(&out)
	root.SetErr(&out)
	status := run(t.Context(), root)
	return out.String(), status
}

func TestVersionIsACommandAndAFlag(t *testing.T) {
	want := "busyhold version " + buildVersion() + " " + runtime.Version()
	for _, args := range []string{"version", "--version"} {
		if got, status := execute(t, args); status != 0 || !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %q and status %d, want %q", args, got, status, want)
		}
	}
}

func TestABadFlagPointsToItsCommandsHelp(t *testing.T) {
	for _, command := range []string{"serve", "doctor"} {
		if got, status := execute(t, command+" --port 1"); status == 0 || !strings.HasSuffix(got, "see busyhold "+command+" --help\n") {
			t.Errorf("%s: got %q and status %d", command, got, status)
		}
	}
}
