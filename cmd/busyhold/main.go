// Busyhold is a KEDA external scaler for Sidekiq and RabbitMQ that does not
// scale away a worker in the middle of a job.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	if err := newRootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "busyhold:", err)
		if exit, ok := errors.AsType[exitError](err); ok {
			os.Exit(exit.ExitCode())
		}
		os.Exit(1)
	}
}

// An exitError chooses the exit status.
type exitError interface {
	error
	ExitCode() int
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "busyhold",
		Short:         "A KEDA scaler for Sidekiq and RabbitMQ that keeps busy workers",
		Version:       versionLine(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.SetFlagErrorFunc(flagError)
	root.AddCommand(
		newServeCommand(),
		newDoctorCommand(),
		newDrainCommand(),
		newExplainCommand(),
		newProbeCommand(),
		newUnmarkCommand(),
		newVersionCommand(),
	)
	return root
}

func flagError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}
