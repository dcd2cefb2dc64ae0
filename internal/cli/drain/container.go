package drain

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

const procRoot = "/proc"

// Container is the set of processes that run beside this one. A pod with
// shareProcessNamespace or hostPID sees others too, and those are left out.
type Container struct {
	proc  fs.FS
	self  int
	quiet func(pid int) error
}

// OwnContainer returns the container that this process runs in.
func OwnContainer() (*Container, error) {
	return newContainer(os.DirFS(procRoot), os.Getpid(), func(pid int) error {
		return syscall.Kill(pid, syscall.SIGTSTP)
	})
}

func newContainer(proc fs.FS, self int, quiet func(pid int) error) (*Container, error) {
	seen, err := fs.ReadLink(proc, "self")
	if err != nil {
		return nil, fmt.Errorf("drain needs Linux's /proc, and runs inside the worker's container: %w", err)
	}
	if seen != strconv.Itoa(self) {
		return nil, errors.New("/proc belongs to another PID namespace, so a signal could reach the wrong process")
	}
	return &Container{proc: proc, self: self, quiet: quiet}, nil
}

type process struct {
	pid, parent int
	started     uint64 // clock ticks since boot
	// words is the command line, split at spaces too: Bundler and Sidekiq
	// each replace it with one string.
	words       []string
	frozen      bool
	handlesTSTP bool
}

// processes lists the container's other live processes, oldest first.
func (c *Container) processes() ([]process, error) {
	entries, err := fs.ReadDir(c.proc, ".")
	if err != nil {
		return nil, fmt.Errorf("listing /proc: %w", err)
	}
	var all []process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == c.self || !c.contains(entry.Name()) {
			continue
		}
		if p, ok := c.read(pid); ok {
			all = append(all, p)
		}
	}
	slices.SortFunc(all, func(a, b process) int {
		return cmp.Or(cmp.Compare(a.started, b.started), cmp.Compare(a.pid, b.pid))
	})
	return all, nil
}

// contains compares mount namespaces, since each container has its own. The
// kernel hides the namespace of another user's process, as when an entrypoint
// drops root. Then it compares cgroups, which anyone may read.
func (c *Container) contains(pid string) bool {
	self := strconv.Itoa(c.self)
	ours, ourErr := fs.ReadLink(c.proc, self+"/ns/mnt")
	theirs, theirErr := fs.ReadLink(c.proc, pid+"/ns/mnt")
	if ourErr == nil && theirErr == nil {
		return ours == theirs
	}
	ourGroup, ourErr := fs.ReadFile(c.proc, self+"/cgroup")
	theirGroup, theirErr := fs.ReadFile(c.proc, pid+"/cgroup")
	return ourErr == nil && theirErr == nil && bytes.Equal(ourGroup, theirGroup)
}

// read reports false for a process that has ended, or is a zombie.
func (c *Container) read(pid int) (process, bool) {
	// Positions in /proc/PID/stat, counted from the field after the name.
	const state, parent, started, caught = 0, 1, 19, 31
	const linuxTSTP = 20

	dir := strconv.Itoa(pid)
	cmdline, cmdErr := fs.ReadFile(c.proc, dir+"/cmdline")
	stat, statErr := fs.ReadFile(c.proc, dir+"/stat")
	// The name is in parentheses, and may hold both those and spaces.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	readable := cmdErr == nil && statErr == nil && len(fields) > caught
	if !readable || fields[state] == "Z" {
		return process{}, false
	}
	p := process{
		pid:    pid,
		words:  strings.Fields(strings.ReplaceAll(string(cmdline), "\x00", " ")),
		frozen: fields[state] == "T",
	}
	var signals uint64
	_, err := fmt.Sscan(fields[parent]+" "+fields[started]+" "+fields[caught], &p.parent, &p.started, &signals)
	p.handlesTSTP = signals&(1<<(linuxTSTP-1)) != 0
	return p, err == nil
}
