package brokers

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/busyhold/busyhold/test/testbed"
)

func drainEachVersion(t *testing.T, test func(*testing.T, *testbed.Sidekiq)) {
	t.Parallel()
	for _, version := range testbed.SidekiqVersions {
		t.Run(fmt.Sprint("sidekiq-", version), func(t *testing.T) {
			t.Parallel()
			test(t, testbed.NewSidekiq(t, version))
		})
	}
}

func drainSucceeds(t *testing.T, hook *testbed.Process) {
	t.Helper()
	hook.AwaitOutput(t, "no job is running")
	if err := hook.Wait(); err != nil {
		t.Fatal(err)
	}
}

func drainFails(t *testing.T, c *drainContainer, hook *testbed.Process, message string) {
	t.Helper()
	hook.AwaitOutput(t, message)
	if exit, ok := errors.AsType[*exec.ExitError](hook.Wait()); !ok || exit.ExitCode() != 1 {
		t.Errorf("drain ended with %v, want exit status 1", hook.Wait())
	}
	c.AwaitOutput(t, "busyhold drain: .*"+message)
}

func TestDrainWaitsForAJobThatSidekiqHasNotReportedYet(t *testing.T) {
	drainEachVersion(t, func(t *testing.T, app *testbed.Sidekiq) {
		c := startDrainContainer(t, app, "exec $SIDEKIQ")
		c.AwaitOutput(t, "beating")
		running := app.Push(testbed.JobOptions{})
		running.AwaitStart()

		hook := c.preStop(t)
		hook.AwaitOutput(t, "process 1 is running 1 job")
		later := app.Push(testbed.JobOptions{})
		if hook.Exited() {
			t.Fatal("drain returned while the job ran")
		}
		running.Finish()
		drainSucceeds(t, hook)

		if starts := later.Starts(); len(starts) > 0 {
			t.Errorf("a job pushed during the drain was taken by %v", starts)
		}
		c.AwaitOutput(t, `(?s)busyhold drain: process 1 is running 1 job\n.*busyhold drain: done after`)
	})
}

func TestDrainFindsSidekiqBehindAShell(t *testing.T) {
	drainEachVersion(t, func(t *testing.T, app *testbed.Sidekiq) {
		job := app.Push(testbed.JobOptions{})
		c := startDrainContainer(t, app, "$SIDEKIQ; echo the worker ended")
		c.AwaitOutput(t, "beating")
		job.AwaitStart()

		hook := c.preStop(t)
		hook.AwaitOutput(t, "(?s)behind a shell.*is running 1 job")
		job.Finish()
		drainSucceeds(t, hook)
		c.AwaitOutput(t, "busyhold drain: done after")
	})
}

// Behind a shell, a TSTP that comes too early freezes Sidekiq. As process 1 it is lost.
func TestDrainDuringBootWaitsForTheSignalHandler(t *testing.T) {
	drainEachVersion(t, func(t *testing.T, app *testbed.Sidekiq) {
		var hooks []*testbed.Process
		for _, script := range []string{"exec $SIDEKIQ", "$SIDEKIQ; true"} {
			c := startDrainContainer(t, app, "touch hold-boot; "+script)
			c.AwaitOutput(t, "booting")
			hook := c.preStop(t)
			hook.AwaitOutput(t, "is still booting")
			if strings.Contains(hook.Output(), "told process") {
				t.Fatal("drain signalled a process that had no handler")
			}
			if err := os.Remove(filepath.Join(c.dir, "hold-boot")); err != nil {
				t.Fatal(err)
			}
			hooks = append(hooks, hook)
		}
		for _, hook := range hooks {
			hook.AwaitOutput(t, "is quiet and idle")
			drainSucceeds(t, hook)
		}
	})
}

func TestDrainWaitsForEachProcessOfItsContainerAndNoOther(t *testing.T) {
	drainEachVersion(t, func(t *testing.T, app *testbed.Sidekiq) {
		// A mount namespace of its own is what a neighbour has under shareProcessNamespace.
		c := startDrainContainer(t, app, `
			DYNO=first $SIDEKIQ -q first &
			DYNO=second $SIDEKIQ -q second &
			DYNO=neighbour unshare --mount $SIDEKIQ -q neighbour &
			wait`)
		for _, name := range []string{"first", "second", "neighbour"} {
			c.AwaitOutput(t, "beating as "+name)
		}
		first, second := app.Push(testbed.JobOptions{Queue: "first"}), app.Push(testbed.JobOptions{Queue: "second"})
		first.AwaitStart()
		second.AwaitStart()

		hook := c.preStop(t)
		hook.AwaitOutput(t, "(?s)told process.*told process")
		first.Finish()
		hook.AwaitOutput(t, "is quiet and idle")
		hook.AwaitOutput(t, "is running 1 job")
		if hook.Exited() {
			t.Fatal("drain returned while the second process was busy")
		}
		app.Push(testbed.JobOptions{Queue: "neighbour"}).AwaitStart()
		second.Finish()
		drainSucceeds(t, hook)

		if got := strings.Count(hook.Output(), "told process"); got != 2 {
			t.Errorf("drain quieted %d processes, want 2", got)
		}
	})
}

func TestDrainGivesUpAtItsTimeoutAndSaysWhatIsLeft(t *testing.T) {
	drainEachVersion(t, func(t *testing.T, app *testbed.Sidekiq) {
		job := app.Push(testbed.JobOptions{})
		c := startDrainContainer(t, app, "exec $SIDEKIQ")
		c.AwaitOutput(t, "beating")
		job.AwaitStart()

		drainFails(t, c, c.preStop(t, "--timeout", "1"), `gave up after \S+: process 1 `)
		job.Finish()
	})
}

func TestDrainFailsInAContainerWithoutSidekiq(t *testing.T) {
	t.Parallel()
	c := startDrainContainer(t, &testbed.Sidekiq{Version: 8, Redis: &testbed.Redis{}}, "exec sleep 600")
	drainFails(t, c, c.preStop(t), "no Sidekiq process runs in this container")
}

func TestDrainInstallsACopyThatRuns(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if output, err := testbed.Command(t, "drain", "--install", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	output, err := exec.Command(filepath.Join(dir, "busyhold"), "help", "drain").CombinedOutput()
	if err != nil || !strings.Contains(string(output), "--timeout") {
		t.Errorf("%v: %s", err, output)
	}
}
