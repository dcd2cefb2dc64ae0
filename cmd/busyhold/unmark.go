package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/busyhold/busyhold/internal/kube"
)

func newUnmarkCommand() *cobra.Command {
	var access accessFlags
	cmd := &cobra.Command{
		Use:   "unmark",
		Short: "Remove busyhold's annotations from all pods and ScaledObjects",
		Long: "Remove busyhold's annotations from all pods and ScaledObjects, and restore those that they replaced.\n" +
			"Run it once the scaler has stopped for good; the Helm chart does on uninstall.",
		Args:    cobra.NoArgs,
		PreRunE: flagsFromEnv,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := kube.Config(access.kubeconfig)
			if err != nil {
				return err
			}
			if config == nil {
				return errors.New("not running in a pod with a service account; pass --kubeconfig")
			}
			restored, err := kube.Unmark(cmd.Context(), config, access.namespaces)
			fmt.Fprintln(cmd.OutOrStdout(), "pods restored:", restored.Pods)
			fmt.Fprintln(cmd.OutOrStdout(), "ScaledObjects restored:", restored.ScaledObjects)
			return err
		},
	}
	access.register(cmd.Flags())
	return cmd
}
