package brokers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/busyhold/busyhold/test/testbed"
)

// A drainContainer is a PID namespace with its own /proc. Drain quiets every
// Sidekiq that it can see, so it must never run beside the other tests' workers.
type drainContainer struct {
	// Process is unshare, and its output is the container's log.
	*testbed.Process
	// dir is the working folder of the container's processes.
	dir string
}

// drainApp boots only once the file "hold-boot" is gone.
const drainApp = `
puts "booting"
sleep 0.1 while File.exist?("hold-boot")
Sidekiq.configure_server { |config| config.on(:heartbeat) { puts "beating as #{ENV.fetch("DYNO")}" } }
require ENV.fetch("TEST_APP")
`

// startDrainContainer runs a shell script as process 1. In it, $SIDEKIQ is a
// worker's command line.
func startDrainContainer(t *testing.T, app *testbed.Sidekiq, script string) *drainContainer {
	t.Helper()
	for _, program := range []string{"unshare", "nsenter"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Fatalf("%v; it comes with util-linux", err)
		}
	}
	testbed.Binary(t) // so that no job's time goes on building it
	c := &drainContainer{dir: t.TempDir()}
	if err := os.WriteFile(filepath.Join(c.dir, "app.rb"), []byte(drainApp), 0o600); err != nil {
		t.Fatal(err)
	}
	args := []string{"--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c", "echo container is up; " + script}
	if os.Getuid() != 0 {
		args = slices.Insert(args, 0, "--user", "--map-root-user")
	}
	cmd := exec.Command("unshare", args...)
	cmd.Dir = c.dir
	cmd.Env = append(os.Environ(),
		"SIDEKIQ="+testbed.Tool(t, fmt.Sprint("sidekiq-", app.Version), "bin", "sidekiq")+" -r ./app.rb -e production -c 1",
		"TEST_APP="+filepath.Join(testbed.Root(t), "test", "testbed", "sidekiq.rb"),
		fmt.Sprintf(`REDIS_OPTIONS={"url":%q}`, app.Redis.URL()),
		"DYNO=worker",
	)
	c.Process = testbed.Start(t, "the container (which needs root or user namespaces)", cmd)
	c.AwaitOutput(t, "container is up")
	return c
}

// preStop starts drain in the container, as the kubelet would.
func (c *drainContainer) preStop(t *testing.T, flags ...string) *testbed.Process {
	t.Helper()
	namespaces := fmt.Sprintf("/proc/%d/ns/", c.PID())
	ours, _ := os.Readlink("/proc/self/ns/pid")
	if theirs, err := os.Readlink(namespaces + "pid_for_children"); err != nil || theirs == ours {
		t.Fatalf("the container has no PID namespace of its own (%v)", err)
	}
	args := []string{"--pid=" + namespaces + "pid_for_children", "--mount=" + namespaces + "mnt", testbed.Binary(t), "drain"}
	if os.Getuid() != 0 {
		args = slices.Insert(args, 0, "--user="+namespaces+"user", "--preserve-credentials")
	}
	return testbed.Start(t, "drain", exec.Command("nsenter", append(args, flags...)...))
}
