package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/busyhold/busyhold/internal/cli/explain"
	"github.com/busyhold/busyhold/internal/cli/remote"
)

type explainFlags struct {
	scalerFlags
	watch bool
}

func newExplainCommand() *cobra.Command {
	var f explainFlags
	cmd := &cobra.Command{
		Use:   "explain [NAME]",
		Short: "Say why a workload has the replicas that it has",
		Long: `Says why the ScaledObject or ScaledJob called NAME, or each one in the namespace,
has the replicas that it has. It reaches busyhold through your kubeconfig, and
changes nothing.`,
		Example: `  busyhold explain -n billing worker
  busyhold explain -n billing worker --watch
  busyhold explain --server http://127.0.0.1:8080 -o json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.run(cmd, strings.Join(args, ""))
		},
	}
	f.register(cmd)
	cmd.Flags().BoolVarP(&f.watch, "watch", "w", false, "keep it up to date, with recent history")
	return cmd
}

func (f *explainFlags) run(cmd *cobra.Command, name string) error {
	filter, err := explain.ParseName(f.namespace, name)
	if err != nil {
		return err
	}
	fetch, err := f.fetcher(filter)
	if err != nil {
		return err
	}

	ctx, out := cmd.Context(), cmd.OutOrStdout()
	screen := func() explain.Screen { return explain.ScreenOf(out) }
	switch {
	case f.watch && f.output.json:
		return explain.Watch(ctx, fetch, explain.Stream(out))
	case f.watch && screen().Height > 0:
		return explain.Watch(ctx, fetch, explain.Redraw(out, screen))
	case f.watch:
		return explain.Watch(ctx, fetch, explain.Log(out))
	}
	facts, err := fetch(ctx)
	switch {
	case err != nil:
		return err
	case f.output.json:
		return explain.WriteJSON(out, facts, "  ")
	}
	return explain.WriteText(out, facts, screen())
}

func (f *explainFlags) fetcher(filter remote.Filter) (explain.FetchFunc, error) {
	server, cluster, err := f.reach(&filter)
	switch {
	case err != nil:
		return nil, err
	case server != nil:
		return explain.FromServer(server, filter), nil
	}
	return explain.FromCluster(cluster, filter), nil
}
