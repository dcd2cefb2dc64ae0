package compat

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/busyhold/busyhold/test/testbed"
)

const module = "github.com/busyhold/busyhold/"

func TestReleasedGoStillCompiles(t *testing.T) {
	t.Parallel()
	run := func(program string, args ...string) string {
		cmd := exec.CommandContext(t.Context(), program, args...)
		var stderr strings.Builder
		cmd.Dir, cmd.Stderr = testbed.Root(t), &stderr
		if *record {
			cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOFLAGS=-trimpath") // keeps local paths out of the record
		}
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
		}
		return string(out)
	}
	var packages []string
	for path := range strings.FieldsSeq(run("go", "list", "-f", `{{if ne .Name "main"}}{{.ImportPath}}{{end}}`, "./...")) {
		if !strings.Contains(path, "/internal/") {
			packages = append(packages, strings.TrimPrefix(path, module))
		}
	}
	keepsReleased(t, "packages.txt", packages)

	apidiff := testbed.Tool(t, "apidiff", "bin/apidiff")
	for _, name := range lines(t, "packages.txt") {
		released, err := filepath.Abs("testdata/" + strings.ReplaceAll(name, "/", "-") + ".api")
		must(t, err)
		if *record {
			run(apidiff, "-w", released, module+name)
		}
		// apidiff exits with 0 whatever it finds.
		if breaks := run(apidiff, "-incompatible", released, module+name); breaks != "" {
			t.Errorf("package %s:\n%s", name, breaks)
		}
	}
}
