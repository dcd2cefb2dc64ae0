package compat

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/busyhold/busyhold/internal/certs/certstest"
	"github.com/busyhold/busyhold/test/testbed"
)

// examples reads a file that has a set of KEY=VALUE on each line.
func examples(t *testing.T, name string) []testbed.Metadata {
	t.Helper()
	closedPort := testbed.FreePort(t)
	pair := certstest.NewCA(t)
	fill := strings.NewReplacer("$ADDRESS", testbed.Loopback(closedPort), "$PORT", strconv.Itoa(closedPort), "$CERT", pair.Cert, "$KEY", pair.Key)
	var all []testbed.Metadata
	for _, line := range lines(t, "examples/"+name) {
		example := testbed.Metadata{}
		for pair := range strings.FieldsSeq(line) {
			key, value, _ := strings.Cut(pair, "=")
			example[key] = fill.Replace(value)
		}
		all = append(all, example)
	}
	return all
}

// accepts asks for a trigger's value. No broker listens, so a valid trigger is Unavailable.
func accepts(t *testing.T, busyhold *testbed.Busyhold, metadata ...testbed.Metadata) {
	t.Helper()
	trigger := busyhold.Trigger(t, metadata...)
	if reading := trigger.Read(); status.Code(reading.Err) != codes.Unavailable {
		t.Errorf("a released trigger with the keys %s gives: %s", slices.Sorted(maps.Keys(trigger.Ref.GetScalerMetadata())), reading)
	}
}

func TestReleasedTriggersAreAccepted(t *testing.T) {
	t.Parallel()
	busyhold := testbed.StartBusyhold(t)
	for _, example := range examples(t, "triggers.txt") {
		accepts(t, busyhold, example)
	}
	for _, connection := range examples(t, "connections.txt") {
		rest := takeSource(connection)
		fromEnv := testbed.Metadata{}
		for key, value := range connection {
			fromEnv[key+"FromEnv"] = value // KEDA sends the variable's value
		}
		accepts(t, busyhold, rest, connection)
		accepts(t, busyhold, rest, fromEnv)
	}
}

// takeSource removes the source from a connection, and returns what a trigger needs beside that connection.
func takeSource(connection testbed.Metadata) testbed.Metadata {
	rest := testbed.Metadata{"source": connection["source"], "queues": "default"}
	delete(connection, "source")
	return rest
}

func TestReleasedConfigFilesAreAccepted(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write := func(name, text string) string {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		return filepath.Join(dir, name)
	}
	connections := map[string]testbed.Metadata{}
	triggers := map[string]testbed.Metadata{}
	for i, connection := range examples(t, "connections.txt") {
		rest := takeSource(connection)
		inFiles := testbed.Metadata{}
		for key, value := range connection {
			inFiles[key+"File"] = write(fmt.Sprint(key, i), value)
		}
		for name, keys := range map[string]testbed.Metadata{fmt.Sprint("inline-", i): connection, fmt.Sprint("files-", i): inFiles} {
			keys["namespaces"] = "default"
			connections[name], triggers[name] = keys, rest
		}
	}
	text, err := json.MarshalIndent(connections, "", " ")
	must(t, err)
	busyhold := testbed.StartBusyhold(t, "--config", write("config.yaml", fmt.Sprintf(`{version: 1, allowInline: false, connections: %s}`, text)))
	for name, rest := range triggers {
		accepts(t, busyhold, rest, testbed.Metadata{"connection": name})
	}
}

// This keeps the examples complete, so that a new key is guarded from its first release.
func TestEveryTriggerKeyHasAnExample(t *testing.T) {
	t.Parallel()
	reference, err := os.ReadFile(filepath.Join(testbed.Root(t), "docs", "trigger.md"))
	must(t, err)
	var keys []string
	for _, table := range matches(`(?m)^\| Key \|.*Meaning.*\n((?:\|.*\n)+)`, string(reference)) {
		keys = append(keys, matches("(?m)^\\| `(\\w+)`", table)...)
	}
	if len(keys) == 0 {
		t.Fatal("found no keys in docs/trigger.md")
	}
	covered := testbed.Metadata{"scalerAddress": "in every trigger", "connection": "in the test of config files"}
	for _, example := range slices.Concat(examples(t, "triggers.txt"), examples(t, "connections.txt")) {
		maps.Copy(covered, example)
	}
	for _, key := range keys {
		if covered[key] == "" {
			t.Errorf("%s has no example in testdata/examples", key)
		}
	}
}
