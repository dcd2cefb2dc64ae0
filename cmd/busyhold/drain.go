package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/busyhold/busyhold/internal/cli/drain"
)

func newDrainCommand() *cobra.Command {
	var (
		timeout duration
		dir     string
	)
	cmd := &cobra.Command{
		Use:   "drain",
		Short: "Quiet this container's Sidekiq and wait for its jobs (a preStop hook)",
		Long: `Tells every Sidekiq process of this container to take no more jobs, and returns
when their running jobs are done. Sidekiq cannot be told to resume: run this
only in a pod that is about to stop.`,
		Example: `  busyhold drain --timeout 55m
  busyhold drain --install /hooks`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// An empty --install must not fall through to a drain, which cannot be undone.
			if !cmd.Flags().Changed("install") {
				return runDrain(cmd, timeout.Duration)
			}
			if dir == "" {
				return errors.New("--install: name the folder to copy busyhold into")
			}
			path, err := drain.Install(dir)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), "installed", path)
			return err
		},
	}
	cmd.Flags().Var(&timeout, "timeout", "give up after this long, such as 90 or 55m; 0 leaves that to the kubelet's grace period")
	cmd.Flags().StringVar(&dir, "install", "", "copy this program into `DIR` and exit, for an init container")
	cmd.MarkFlagsMutuallyExclusive("timeout", "install")
	return cmd
}

func runDrain(cmd *cobra.Command, timeout time.Duration) error {
	// A kubelet that restarts closes the hook's output.
	signal.Ignore(syscall.SIGPIPE)

	container, err := drain.OwnContainer()
	if err != nil {
		return err
	}
	log := io.Discard
	if file, err := container.OpenLog(os.Stdout); err != nil {
		cmd.PrintErrln("busyhold drain: this report will not be in the container's log:", err)
	} else {
		defer func() { _ = file.Close() }()
		log = file
	}

	ctx := cmd.Context()
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	err = container.Drain(ctx, io.MultiWriter(log, cmd.OutOrStdout()))
	if err != nil {
		_, _ = fmt.Fprintln(log, "busyhold drain:", err)
	}
	return err
}
