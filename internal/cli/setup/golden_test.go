package setup

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite testdata/*.golden")

func forEachSample(t *testing.T, test func(t *testing.T, name, manifests string)) {
	t.Helper()
	files, err := filepath.Glob("testdata/*.yaml")
	if err != nil || len(files) == 0 {
		t.Fatalf("found no samples: %v", err)
	}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".yaml")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, name, readFile(t, file))
		})
	}
}

// usesBusyhold is true of the samples that are past a trial.
func usesBusyhold(manifests string) bool { return strings.Contains(manifests, "scalerAddress") }

func TestNotesAndChangesAreAsRecorded(t *testing.T) {
	forEachSample(t, func(t *testing.T, name, manifests string) {
		var got string
		if !usesBusyhold(manifests) {
			out := run(t, manifests, trial)
			got = "=== The trial\n" + out.notes + out.diff + "\n"
		}
		out := run(t, manifests, switchOver)
		got += "=== The switch\n" + out.notes + out.diff

		golden := filepath.Join("testdata", name+".golden")
		if *update {
			if err := os.WriteFile(golden, []byte(got), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if diff := cmp.Diff(readFile(t, golden), got); diff != "" {
			t.Errorf("if this is meant, run with -update (-recorded +got):\n%s", diff)
		}
	})
}
