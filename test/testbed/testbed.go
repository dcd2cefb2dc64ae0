// Package testbed runs real programs for tests: the busyhold binary, brokers and
// workers. Each listens on loopback, and ends with the test that started it.
package testbed

import (
	"os"
	"path/filepath"
	"testing"
)

// Root returns the top folder of the repository.
func Root(tb testing.TB) string {
	tb.Helper()
	dir, err := os.Getwd()
	must(tb, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "test", "tools.sh")); err == nil {
			return dir
		}
	}
	tb.Fatal("the tests must run inside busyhold's repository")
	return ""
}

// Tool returns the path of something that test/tools.sh has fetched, such as
// Tool(t, "helm", "bin/helm"), or Tool(t, "rabbitmq-4.2") for the whole folder.
func Tool(tb testing.TB, name string, file ...string) string {
	tb.Helper()
	cache, err := os.UserCacheDir()
	must(tb, err)
	dir := filepath.Join(cache, "busyhold", "tools", name)
	if _, err := os.Stat(filepath.Join(dir, ".fetched")); err != nil {
		tb.Fatalf("%s is missing: run `test/tools.sh %s`, or `make test`", name, name)
	}
	return filepath.Join(dir, filepath.Join(file...))
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
