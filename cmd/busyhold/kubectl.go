package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// kubectlFlags choose a cluster and a namespace as kubectl does, for the
// commands that act with the user's own rights.
type kubectlFlags struct{ namespace, kubeconfig, context string }

func (k *kubectlFlags) register(flags *pflag.FlagSet, namespaceUsage string) {
	flags.StringVarP(&k.namespace, "namespace", "n", "", namespaceUsage)
	flags.StringVar(&k.kubeconfig, "kubeconfig", "", "the kubeconfig `file` (default: as kubectl)")
	flags.StringVar(&k.context, "context", "", "the kubeconfig's context")
}

// load reads the kubeconfig. If there is none, its error suggests the alternative.
func (k *kubectlFlags) load(alternative string) (config *rest.Config, namespace string, err error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = k.kubeconfig
	overrides := &clientcmd.ConfigOverrides{CurrentContext: k.context}
	overrides.Context.Namespace = k.namespace
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)

	if config, err = loader.ClientConfig(); err == nil {
		namespace, _, err = loader.Namespace()
	}
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("found no kubeconfig; name one with --kubeconfig, or " + alternative)
	} else if err != nil {
		return nil, "", fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.Timeout, config.QPS, config.Burst = 20*time.Second, 50, 100
	return config, namespace, nil
}
