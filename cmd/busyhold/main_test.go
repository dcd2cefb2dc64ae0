package main

import (
	"runtime"
	"strings"
	"testing"
)

func execute(t *testing.T, args string) (string, error) {
	t.Helper()
	var out strings.Builder
	root := newRootCommand()
	root.SetArgs(strings.Fields(args))
	root.SetOut(&out)
	err := root.ExecuteContext(t.Context())
	return out.String(), err
}

func TestVersionIsACommandAndAFlag(t *testing.T) {
	want := "busyhold " + buildVersion() + " " + runtime.Version()
	for _, args := range []string{"version", "--version"} {
		if got, err := execute(t, args); err != nil || !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %q and %v, want %q", args, got, err, want)
		}
	}
}

func TestABadFlagPointsToItsCommandsHelp(t *testing.T) {
	for _, command := range []string{"serve", "doctor"} {
		if _, err := execute(t, command+" --port 1"); err == nil || !strings.HasSuffix(err.Error(), "see busyhold "+command+" --help") {
			t.Errorf("%s: got %v", command, err)
		}
	}
}
