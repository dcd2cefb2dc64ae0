package setup

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/busyhold/busyhold/internal/cli/convert"
	"github.com/busyhold/busyhold/internal/cli/manifest"
)

// secret is in the Secrets of the tests' manifests, and nowhere else in them.
const secret = "hunter2"

var (
	trial      = Options{Options: convert.Options{Observe: true}}
	switchOver = Options{Options: convert.Options{LongestJob: "20m", MaxWait: "2m"}, DrainImage: "registry.example.com/busyhold:1"}
)

// TestMain makes every run try the same manifests, unless flags ask for others.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "60", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}

// A tester is a *testing.T or a *rapid.T.
type tester interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Context() context.Context
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func load(t tester, manifests string) *manifest.Files {
	t.Helper()
	files, err := manifest.ReadFiles([]string{"-"}, strings.NewReader(manifests), "")
	if err != nil {
		t.Fatalf("%v in:\n%s", err, manifests)
	}
	return files
}

// An outcome is all that one run can print.
type outcome struct{ yaml, diff, notes string }

func run(t tester, manifests string, opts Options) outcome {
	t.Helper()
	result, err := Run(t.Context(), load(t, manifests), opts)
	if err != nil {
		t.Fatalf("%v\nfor:\n%s", err, manifests)
	}
	var yaml, diff, notes strings.Builder
	result.WriteNotes(&notes)
	if err := errors.Join(result.WriteYAML(&yaml), result.WriteDiff(&diff)); err != nil {
		t.Fatalf("%v", err)
	}
	return outcome{yaml.String(), diff.String(), notes.String()}
}

var isRewritten = regexp.MustCompile(`(?m)^(- |  )?kind: (Deployment|StatefulSet|ScaledObject)$`)

// apply returns the manifests with the printed objects in place of their old versions.
func (o outcome) apply(manifests string) string {
	others := slices.DeleteFunc(strings.Split(manifests, "---\n"), isRewritten.MatchString)
	return strings.Join(append(others, o.yaml), "---\n")
}
