// Package compat fails when something that was released has gone. What was
// released is in testdata, so the check needs no git history.
package compat

import (
	"encoding/json"
	"flag"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/test/testbed"
)

var record = flag.Bool("record", false, "record this tree as the release")

// lines returns a file of testdata, without its comments and empty lines.
func lines(t *testing.T, name string) []string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	must(t, err)
	return slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool {
		return line == "" || strings.HasPrefix(line, "#")
	})
}

// keepsReleased fails for each line of the named file that is not in current.
func keepsReleased(t *testing.T, name string, current []string) {
	t.Helper()
	if *record {
		slices.Sort(current)
		text := "# Written by `make record-release`.\n" + strings.Join(slices.Compact(current), "\n") + "\n"
		must(t, os.WriteFile("testdata/"+name, []byte(text), 0o644))
	}
	released := lines(t, name)
	if len(released) == 0 {
		t.Fatalf("testdata/%s lists nothing", name)
	}
	for _, item := range released {
		if !slices.Contains(current, item) {
			t.Errorf("released, and now gone: %s", item)
		}
	}
}

// matches returns the first group of each match of the pattern.
func matches(pattern, text string) []string {
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestReleasedCommandsAndFlagsRemain(t *testing.T) {
	t.Parallel()
	help := func(args ...string) string {
		out, _ := testbed.Command(t, append(args, "--help")...).Output() // a command that has gone prints no flags
		return string(out)
	}
	_, listed, _ := strings.Cut(help(), "Available Commands:")
	const hiddenCommand = "probe"
	var current []string
	for _, command := range append(matches(`(?m)^  (\w\S*)  `, listed), hiddenCommand, "") {
		args := strings.Fields(command)
		_, flags, _ := strings.Cut(help(args...), "\nFlags:")
		for _, name := range slices.Concat(matches(`(?m)^  (-\w),`, flags), matches(`(?m)^  (?:-\w,|   ) (--[\w-]+)`, flags)) {
			current = append(current, strings.Join(slices.Concat([]string{"busyhold"}, args, []string{name}), " "))
		}
	}
	keepsReleased(t, "flags.txt", current)
}

func TestReleasedDoctorIDsRemain(t *testing.T) {
	t.Parallel()
	// The error for an unknown ID lists the known ones.
	out, _ := testbed.Command(t, "doctor", "--filename=-", "--ignore=?").CombinedOutput()
	_, ids, found := strings.Cut(string(out), "there are ")
	if !found {
		t.Fatalf("doctor lists no IDs: %s", out)
	}
	keepsReleased(t, "doctor-ids.txt", matches(`([\w-]+)`, strings.ReplaceAll(ids, " and ", ", ")))
}

func TestReleasedRoutesStatusFieldsAndMetricsRemain(t *testing.T) {
	t.Parallel()
	metadata := testbed.Metadata{"scalerAddress": "busyhold:9090", "source": "sidekiq", "url": testbed.StartRedis(t).URL()}
	busyhold := testbed.StartBusyhold(t, "--kubeconfig", testbed.SleepingWorkload(t, metadata))
	trigger := busyhold.Trigger(t, metadata)
	trigger.Ref.Name = "worker"
	trigger.Await(testbed.Idle)

	// No one page shows every optional field, so they are read from the type that the page has to fit.
	page := json.NewDecoder(strings.NewReader(busyhold.Page(t, "/status?namespace=default&name=worker")))
	page.DisallowUnknownFields()
	var report status.Report
	must(t, page.Decode(&report))
	if len(report.Triggers) != 1 {
		t.Errorf("/status shows %d triggers, want 1", len(report.Triggers))
	}
	keepsReleased(t, "status.txt", jsonFields("", reflect.TypeFor[status.Report]()))

	var metrics []string
	for _, series := range matches(`(?m)^(busyhold_.*) \S+$`, busyhold.Page(t, "/metrics")) {
		name, labels, _ := strings.Cut(series, "{")
		metrics = append(metrics, name)
		for _, label := range matches(`(\w+)="`, labels) {
			metrics = append(metrics, name+"{"+label+"}")
		}
	}
	keepsReleased(t, "metrics.txt", metrics)

	busyhold.Page(t, "/healthz")
	busyhold.Page(t, "/readyz")
}

// jsonFields lists the path and kind of each value in a type's JSON.
func jsonFields(path string, of reflect.Type) []string {
	switch {
	case of.Kind() == reflect.Pointer:
		return jsonFields(path, of.Elem())
	case of.Kind() == reflect.Slice:
		return jsonFields(path+"[]", of.Elem())
	case of.Kind() != reflect.Struct:
		return []string{path + " " + of.Kind().String()}
	case of.PkgPath() == "time":
		return []string{path + " time"}
	}
	var fields []string
	for _, field := range reflect.VisibleFields(of) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			fields = append(fields, jsonFields(path+"."+name, field.Type)...)
		}
	}
	return fields
}
