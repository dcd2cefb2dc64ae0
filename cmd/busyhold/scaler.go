package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/busyhold/busyhold/internal/cli/remote"
)

// scalerFlags are those of the commands that ask a running busyhold.
type scalerFlags struct {
	kubectlFlags
	server string
	output format
}

func (f *scalerFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.kubectlFlags.register(flags, "the namespace (default: the context's; with --server, all)")
	flags.StringVar(&f.server, "server", "", "ask the busyhold at this `URL` instead of a cluster")
	flags.VarP(&f.output, "output", "o", "text or json")
	cmd.MarkFlagsMutuallyExclusive("server", "kubeconfig")
	cmd.MarkFlagsMutuallyExclusive("server", "context")
}

// reach returns either a server or a cluster. For a cluster, it fills in the filter's namespace.
func (f *scalerFlags) reach(filter *remote.Filter) (*remote.Server, *remote.Cluster, error) {
	if f.server != "" {
		server, err := remote.NewServer(f.server)
		if err != nil {
			return nil, nil, fmt.Errorf("--server: %w", err)
		}
		return server, nil, nil
	}
	config, namespace, err := f.load("ask busyhold directly with --server")
	if err != nil {
		return nil, nil, err
	}
	filter.Namespace = cmp.Or(filter.Namespace, namespace)
	cluster, err := remote.NewCluster(config)
	return nil, cluster, err
}
