package doctor

import (
	"path/filepath"
	"slices"
	"testing"
)

func TestEveryShippedExamplePasses(t *testing.T) {
	manifests, _ := filepath.Glob("../../examples/*/*.yaml")
	var folders []string
	for _, name := range manifests {
		folders = append(folders, filepath.Dir(name))
	}
	if len(folders) == 0 {
		t.Fatal("found no example")
	}
	for _, folder := range slices.Compact(folders) {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			m, err := ReadManifests([]string{folder}, nil, "")
			if err != nil {
				t.Fatal(err)
			}
			expect(t, examine(t, m, Options{}), "", "nothing to fix")
		})
	}
}
