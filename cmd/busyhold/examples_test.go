package main

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestEveryExamplePassesDoctor(t *testing.T) {
	files, err := filepath.Glob("../../examples/*/*.yaml")
	if err != nil || len(files) == 0 {
		t.Fatalf("found no examples: %v", err)
	}
	for _, file := range files {
		if filepath.Base(file) == "values.yaml" {
			continue
		}
		var out strings.Builder
		root := newRootCommand()
		root.SetArgs([]string{"doctor", "-f", file})
		root.SetOut(&out)
		if err := root.ExecuteContext(t.Context()); err != nil || !strings.Contains(out.String(), "1 workload: nothing to fix") {
			t.Errorf("%s: %v\n%s", file, err, &out)
		}
	}
}
