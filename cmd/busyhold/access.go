package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
)

// accessFlags say where in Kubernetes the scaler may act.
type accessFlags struct {
	kubeconfig string
	namespaces namespaceList
}

func (a *accessFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&a.kubeconfig, "kubeconfig", "", "use Kubernetes through this `file` (default: the pod's service account, if any)")
	flags.Var(&a.namespaces, "namespaces", "use Kubernetes only in these namespaces, separated by commas (default: all)")
}

type namespaceList []string

func (l *namespaceList) Type() string   { return "names" }
func (l *namespaceList) String() string { return strings.Join(*l, ",") }

func (l *namespaceList) Set(value string) error {
	for name := range strings.FieldsSeq(strings.ReplaceAll(strings.ToLower(value), ",", " ")) {
		if len(validation.IsDNS1123Label(name)) > 0 {
			return fmt.Errorf("%q is not the name of a namespace", name)
		}
		if !slices.Contains(*l, name) {
			*l = append(*l, name)
		}
	}
	return nil
}
