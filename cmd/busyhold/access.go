package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/types"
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

// An objectName is a flag such as keda/busyhold.
type objectName struct{ types.NamespacedName }

func (*objectName) Type() string     { return "namespace/name" }
func (n *objectName) String() string { return strings.Trim(n.NamespacedName.String(), "/") }

func (n *objectName) Set(value string) error {
	n.Namespace, n.Name, _ = strings.Cut(strings.ToLower(strings.TrimSpace(value)), "/")
	if len(validation.IsDNS1123Label(n.Namespace))+len(validation.IsDNS1123Label(n.Name)) > 0 {
		return errors.New("want a namespace and a name with no dots, such as keda/busyhold")
	}
	return nil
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
