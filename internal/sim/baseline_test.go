package sim

import (
	"flag"
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var record = flag.Bool("record", false, "rewrite "+baselineFile)

const (
	baselineFile      = "testdata/decisions.txt"
	baselineWorkloads = 100
)

// The baseline holds a digest of every decision in each of some hundreds of
// workloads. A change that is meant to alter decisions records it afresh.
func TestDecisionsAreAsRecorded(t *testing.T) {
	t.Parallel()
	var got strings.Builder
	for _, broker := range []brokerKind{sidekiq, classic, quorum} {
		for _, kubernetes := range []bool{true, false} {
			generator := workloads(broker, kubernetes)
			for seed := range baselineWorkloads {
				digest := fnv.New32a()
				run(generator.Example(seed), hooks{second: func(w *world) { w.describeDecisions(digest) }})
				fmt.Fprintf(&got, "%s, Kubernetes %t, seed %d: %08x\n", broker, kubernetes, seed, digest.Sum32())
			}
		}
	}

	if *record {
		if err := os.WriteFile(baselineFile, []byte(got.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(baselineFile)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got.String()); diff != "" {
		t.Errorf("decisions have changed; if that is meant, run this test with -record (-want +got):\n%s", diff)
	}
}

func (w *world) describeDecisions(out io.Writer) {
	fmt.Fprintln(out, w.now, w.cluster.replicas, w.cluster.keptAwake)
	for _, s := range w.scalers {
		if !s.answers {
			continue
		}
		for _, r := range s.last {
			fmt.Fprintln(out, r.Active, r.Value, r.Keep, r.Reason, r.Mode, r.Fallback, r.Summary())
		}
		for i, p := range s.plan.Pods {
			want := p.Pod.Marks
			for _, change := range s.plan.Actions.Marks {
				if change.Pod == i {
					want = change.Want
				}
			}
			fmt.Fprintln(out, p.Pod.Name, p.Load.State, p.Load.Jobs, p.Kept(), want)
		}
	}
}
