package compat

import (
	"encoding/json"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/busyhold/busyhold/test/testbed"
)

func chart(t *testing.T) string { return filepath.Join(testbed.Root(t), "deploy", "helm", "busyhold") }

// A schema is the part of JSON Schema that names values.
type schema struct {
	Ref                     string `json:"$ref"`
	Definitions, Properties map[string]schema
	Enum                    []string
}

func (s schema) values(name string, definitions map[string]schema) []string {
	if s.Ref != "" {
		s = definitions[path.Base(s.Ref)]
	}
	var values []string
	for _, choice := range s.Enum {
		values = append(values, name+"="+choice)
	}
	for key, property := range s.Properties {
		values = append(values, name+"."+key)
		values = append(values, property.values(name+"."+key, definitions)...)
	}
	return values
}

func TestReleasedChartValuesRemainInTheSchema(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile(filepath.Join(chart(t), "values.schema.json"))
	must(t, err)
	var root schema
	must(t, json.Unmarshal(text, &root))
	keepsReleased(t, "chart-values.txt", root.values("", root.Definitions))
}

func TestReleasedChartValuesStillHaveAnEffect(t *testing.T) {
	t.Parallel()
	render := func(values string) string {
		out, err := exec.CommandContext(t.Context(), testbed.Tool(t, "helm", "bin/helm"), "template", chart(t),
			"--namespace=keda", "--set=image.repository=example/busyhold", "--set="+values).CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", values, err, out)
		}
		return string(out)
	}
	// Each value is added to those before it, since some take effect only beside others.
	var values string
	before := render(values)
	for _, value := range lines(t, "examples/chart.txt") {
		values = strings.TrimPrefix(values+","+value, ",")
		after := render(values)
		if after == before {
			t.Errorf("released, and now without effect: %s", value)
		}
		before = after
	}
}
