// Busyhold is a KEDA external scaler for Sidekiq, Celery and RabbitMQ that
// does not scale away a worker in the middle of a job.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/busyhold/busyhold/internal/status/prose"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	silenceLibraries()
	os.Exit(run(ctx, newRootCommand()))
}

// run executes a command, and returns the exit status.
func run(ctx context.Context, cmd *cobra.Command) int {
	err := cmd.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	// An error may quote a server or a file's name, so control characters are escaped.
	prefix := "busyhold: "
	for line := range strings.Lines(err.Error()) {
		cmd.PrintErrln(prefix + prose.Printable(strings.TrimSpace(line)))
		prefix = ""
	}
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.status
	}
	return 1
}

// An exitError chooses the exit status.
type exitError struct {
	error
	status int
}

// newRootCommand sets none of cobra's templates: with text/template the linker
// keeps every method of every library, and the binary grows by half.
func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "busyhold",
		Short:         "A KEDA scaler for Sidekiq, Celery and RabbitMQ that keeps busy workers",
		Version:       versionLine(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(flagError)
	root.AddCommand(
		newServeCommand(),
		newInitCommand(),
		newDoctorCommand(),
		newDrainCommand(),
		newExplainCommand(),
		newProbeCommand(),
		newReportCommand(),
		newUnmarkCommand(),
		newVersionCommand(),
	)
	return root
}

func flagError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}
