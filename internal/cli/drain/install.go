package drain

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// Install copies the running program to dir/busyhold, and returns that path.
// Our image has no cp for an init container to run.
func Install(dir string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("finding this program: %w", err)
	}
	target := filepath.Join(dir, "busyhold")
	if err := copyProgram(self, target); err != nil {
		return "", fmt.Errorf("installing into %s, which must be a writable volume: %w", dir, err)
	}
	return target, nil
}

// copyProgram replaces target in one step, so that an init container can run
// again over a copy that is half written or in use. The worker may run as any
// user, so anyone may execute the copy.
func copyProgram(source, target string) error {
	in, err := os.Open(source)
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	out, err := os.CreateTemp(filepath.Dir(target), ".busyhold-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(out.Name()) }()
	_, err = io.Copy(out, in)
	if err := errors.Join(err, out.Chmod(0o755), out.Close()); err != nil {
		return err
	}
	return os.Rename(out.Name(), target)
}
