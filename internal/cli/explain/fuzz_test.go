package explain

import (
	"strings"
	"testing"
)

func FuzzNameNeverLeavesItsNamespace(f *testing.F) {
	for _, name := range []string{"worker", " shop/worker ", "ScaledObjects.keda.sh/worker", "other/worker", "a/b/c", "/"} {
		f.Add("shop", name)
	}
	f.Fuzz(func(t *testing.T, namespace, name string) {
		filter, err := ParseName(namespace, name)
		if err != nil {
			return
		}
		namespace = strings.TrimSpace(namespace)
		widened := filter.Name == "" && strings.TrimSpace(name) != ""
		if widened || strings.Contains(filter.Name, "/") || namespace != "" && filter.Namespace != namespace {
			t.Errorf("%q in %q gave %+v", name, namespace, filter)
		}
	})
}
