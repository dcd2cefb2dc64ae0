package brokers

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/busyhold/busyhold/test/testbed"
)

// The demo itself fails on a wrong answer, and if it has not ended in a minute.
func TestDemoRunsToItsEndAndItsGrpcurlLineWorks(t *testing.T) {
	t.Parallel()
	binary := filepath.Join(t.TempDir(), "demo")
	build := exec.CommandContext(t.Context(), "go", "-C", testbed.Root(t), "build", "-o", binary, "./examples/demo")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building the demo: %v\n%s", err, output)
	}
	demo := testbed.Start(t, "demo", exec.Command(binary, "-busyhold", testbed.Binary(t)))

	line := demo.AwaitOutput(t, `(grpcurl .*)\n`)[1]
	grpcurl := exec.CommandContext(t.Context(), "/bin/sh", "-c", line)
	grpcurl.Env = []string{"PATH=" + testbed.Tool(t, "grpcurl", "bin")}
	if output, err := grpcurl.CombinedOutput(); err != nil || !strings.Contains(string(output), "sidekiq-jobs") {
		t.Errorf("%s: %v\n%s", line, err, output)
	}

	if err := demo.Wait(); err != nil {
		t.Errorf("demo: %v", err)
	}
	demo.AwaitOutput(t, `For \d\ds the queue was empty while jobs ran`)
}
