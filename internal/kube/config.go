package kube

import (
	"errors"
	"fmt"
	"io/fs"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Config returns the access that the scaler has: that of the given kubeconfig,
// or else of its pod. It is nil if there is neither. The user's default
// kubeconfig is left alone, so that a trial run cannot mark production pods.
func Config(kubeconfig string) (*rest.Config, error) {
	config, err := rest.InClusterConfig()
	if kubeconfig != "" {
		config, err = clientcmd.BuildConfigFromFlags("", kubeconfig)
	} else if errors.Is(err, rest.ErrNotInCluster) || errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the Kubernetes configuration: %w", err)
	}
	// This is what bounds the rate of writes, across all workloads.
	config.QPS, config.Burst = 100, 200
	config.UserAgent = "busyhold"
	return config, nil
}
