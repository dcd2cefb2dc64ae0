package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/busyhold/busyhold/internal/cli/remote"
)

// ParseName takes a workload as people paste it: NAME, NAMESPACE/NAME as
// explain prints it, or KIND/NAME as kubectl does.
func ParseName(namespace, name string) (remote.Filter, error) {
	namespace, name = strings.TrimSpace(namespace), strings.TrimSpace(name)
	prefix, rest, found := strings.Cut(name, "/")
	kind := strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(prefix), ".keda.sh"), "s")
	switch {
	case !found:
		return remote.Filter{Namespace: namespace, Name: name}, nil
	case prefix == "" || rest == "" || strings.Contains(rest, "/"):
		return remote.Filter{}, fmt.Errorf("%q is not NAME or NAMESPACE/NAME", name)
	case slices.Contains([]string{"scaledobject", "so", "scaledjob", "sj"}, kind):
		return remote.Filter{Namespace: namespace, Name: rest}, nil
	case namespace != "" && namespace != prefix:
		return remote.Filter{}, fmt.Errorf("%q is not in namespace %s; give the ScaledObject's name alone", name, namespace)
	}
	return remote.Filter{Namespace: prefix, Name: rest}, nil
}
