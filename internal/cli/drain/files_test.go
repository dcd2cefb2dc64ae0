package drain

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func read(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestInstallLeavesOneCopyThatAnyoneCanRun(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "hooks")
	for range 2 {
		if _, err := Install(dir); err != nil {
			t.Fatal(err)
		}
	}
	self, _ := os.Executable()
	if !bytes.Equal(read(t, self), read(t, filepath.Join(dir, "busyhold"))) {
		t.Error("the copy differs from the program")
	}
	entries, _ := os.ReadDir(dir)
	if len(entries) != 1 {
		t.Fatalf("the folder holds %v, want only busyhold", entries)
	}
	if info, _ := entries[0].Info(); info.Mode() != 0o755 {
		t.Errorf("mode %v, want 0755", info.Mode())
	}
}

func TestInstallNamesTheFolderThatItCannotUse(t *testing.T) {
	if _, err := Install(os.DevNull); err == nil || !strings.Contains(err.Error(), "into /dev/null") {
		t.Errorf("got %v", err)
	}
}

func TestTheLogIsAppendedToUnlessItIsOurOwnOutput(t *testing.T) {
	name := filepath.Join(t.TempDir(), "log")
	file, err := os.Create(name)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	_, _ = file.WriteString("worker\n")
	for line, own := range map[string]*os.File{"hook\n": os.Stdout, "twice\n": file} {
		log, err := openLog(name, own)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(log, line)
		_ = log.Close()
	}
	if got := string(read(t, name)); got != "worker\nhook\n" {
		t.Errorf("the log holds %q", got)
	}
}
