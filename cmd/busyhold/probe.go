package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"
)

// The image has no shell or curl, so the chart's test runs this.
func newProbeCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "probe URL",
		Short:  "Wait up to 30 seconds for a URL to answer 200",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, cancel := context.WithTimeout(cmd.Context(), 30*time.Second)
			defer cancel()
			return probe(ctx, args[0], time.Second)
		},
	}
}

// probe retries because a new pod's network, and its NetworkPolicies, take a moment to work.
func probe(ctx context.Context, url string, pause time.Duration) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	for {
		reply, err := http.DefaultClient.Do(request)
		if err == nil {
			_ = reply.Body.Close()
			if reply.StatusCode == http.StatusOK {
				return nil
			}
			err = fmt.Errorf("%s answered %s", request.URL.Redacted(), reply.Status)
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}
