package main

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/busyhold/busyhold/internal/cli/explain"
	"github.com/busyhold/busyhold/internal/cli/remote"
	"github.com/busyhold/busyhold/internal/cli/report"
	"github.com/busyhold/busyhold/internal/status/prose"
	"github.com/busyhold/busyhold/internal/trigger"
)

type reportFlags struct {
	scalerFlags
	since age
}

func newReportCommand() *cobra.Command {
	var f reportFlags
	cmd := &cobra.Command{
		Use:   "report [NAME]",
		Short: "Sum up a workload's pod-hours, waits and interrupted jobs",
		Long: `Sums up the ScaledObject called NAME, or each one in the namespace: its pod-hours,
its waits, its longest job, the jobs that were interrupted, and the settings that
those suggest. busyhold remembers up to a week, and nothing from before it last
started. It reaches busyhold through your kubeconfig, and changes nothing.`,
		Example: `  busyhold report -n billing
  busyhold report -n billing worker --since 1d
  busyhold report --server http://127.0.0.1:8080 -o json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.run(cmd, strings.Join(args, ""))
		},
	}
	f.register(cmd)
	cmd.Flags().Var(&f.since, "since", "go back only this far, such as 90m or 2d (default: all that is remembered)")
	return cmd
}

func (f *reportFlags) run(cmd *cobra.Command, name string) error {
	filter, err := explain.ParseName(f.namespace, name)
	if err != nil {
		return err
	}
	facts, err := f.gather(cmd.Context(), filter)
	if err != nil {
		return err
	}
	r, err := report.New(facts, time.Duration(f.since))
	switch {
	case err != nil:
		return err
	case f.output.json:
		return prose.WriteJSON(cmd.OutOrStdout(), r, "  ")
	}
	return report.WriteText(cmd.OutOrStdout(), r)
}

func (f *reportFlags) gather(ctx context.Context, filter remote.Filter) (report.Facts, error) {
	server, cluster, err := f.reach(&filter)
	switch {
	case err != nil:
		return report.Facts{}, err
	case server != nil:
		return report.FromServer(ctx, server, filter)
	}
	return report.FromCluster(ctx, cluster, filter)
}

// An age is a flag for a time into the past. Unlike a [duration] it can have days, as in 1d12h.
type age time.Duration

func (*age) Type() string { return "duration" }

func (a *age) String() string {
	if *a == 0 {
		return ""
	}
	return time.Duration(*a).String()
}

func (a *age) Set(text string) error {
	const day, mostDays = 24 * time.Hour, 10_000
	invalid := errors.New("want a time above zero, such as 90m, 12h or 2d")
	var total time.Duration
	rest := strings.ToLower(strings.TrimSpace(text))
	if number, after, found := strings.Cut(rest, "d"); found {
		days, err := strconv.ParseFloat(number, 64)
		if inRange := days >= 0 && days <= mostDays; err != nil || !inRange {
			return invalid
		}
		total, rest = time.Duration(days*float64(day)), after
	}
	if rest != "" {
		more, ok := trigger.ParseDuration(rest)
		if !ok || more < 0 {
			return invalid
		}
		total += more
	}
	if total <= 0 {
		return invalid
	}
	*a = age(total)
	return nil
}
